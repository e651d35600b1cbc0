//! CUDA_VISIBLE_DEVICES, which NVML itself ignores.

use super::gpu_facts::Device;

pub fn has_numbers(wanted: &str) -> bool {
    wanted.split(',').any(|item| item.trim().parse::<usize>().is_ok())
}

/// The devices that `wanted` shows. As in CUDA, the list ends at its first invalid item.
pub fn select(devices: &[Device], wanted: &str, by_bus: bool) -> Vec<Device> {
    // CUDA numbers only the GPUs that it can open, and by default the fastest first. Its measure
    // of speed is not published; compute capability stands in for it.
    let mut numbered: Vec<&Device> = devices.iter().filter(|device| device.error.is_none()).collect();
    if !by_bus {
        numbered.sort_by_key(|device| std::cmp::Reverse(device.capability()));
    }
    let find = |item: &str| {
        if let Ok(index) = item.parse::<usize>() {
            return numbered.get(index).copied();
        }
        // Before driver 470 an instance was written MIG-<its GPU's UUID>/<instance>/<instance>.
        let uuid = item
            .strip_prefix("MIG-")
            .filter(|rest| rest.starts_with("GPU-"))
            .and_then(|rest| rest.split('/').next())
            .unwrap_or(item);
        let has_it = |device: &&Device| {
            device
                .uuid
                .iter()
                .chain(&device.mig_uuids)
                .any(|own| own.to_lowercase().starts_with(&uuid.to_lowercase()))
        };
        let mut matching = numbered.iter().copied().filter(has_it);
        matching.next().filter(|_| uuid.len() > "GPU-".len() && matching.next().is_none())
    };
    let mut shown: Vec<Device> = Vec::new();
    for device in wanted.split(',').map_while(|item| find(item.trim())) {
        if !shown.contains(device) {
            shown.push(device.clone());
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_every_form() {
        let device = |index, uuid: &str, capability: &str| Device {
            index,
            uuid: Some(uuid.into()),
            compute_capability: Some(capability.into()),
            ..Device::default()
        };
        let devices = [
            device(0, "GPU-aa11", "8.0"),
            device(1, "GPU-aa22", "8.0"),
            Device { mig_uuids: vec!["MIG-cc33".into()], ..device(2, "GPU-bb33", "9.0") },
        ];
        let shown = |wanted, by_bus| {
            select(&devices, wanted, by_bus).iter().map(|device| device.index).collect::<Vec<_>>()
        };
        let cases: [(&str, &[u32]); 9] = [
            ("", &[]),
            ("-1", &[]),
            ("2, 1", &[2, 1]),
            ("0,2,-1,1", &[0, 2]),
            ("1,7,0", &[1]),
            ("GPU-bb,GPU-aa2", &[2, 1]),
            ("GPU-aa", &[]),
            ("MIG-cc33", &[2]),
            ("MIG-GPU-bb33/1/0", &[2]),
        ];
        for (wanted, expected) in cases {
            assert_eq!(shown(wanted, true), expected, "{wanted}");
        }
        assert_eq!(shown("0", false), [2]);
    }
}
