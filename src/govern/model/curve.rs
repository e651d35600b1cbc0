//! A stage's size over the seconds that it has worked, in a few points however long it takes.

const MOST_POINTS: usize = 32;
const FIRST_SPACING_SECS: f64 = 0.05;

#[derive(Debug, Clone, Default)]
pub struct Curve {
    pub work_secs: f64,
    /// The stage's size at the end of each of a series of equal stretches of work.
    sizes: Vec<u64>,
    halvings: i32,
    peak_bytes: u64,
}

impl Curve {
    pub fn note(&mut self, worked: f64, size: u64) {
        self.work_secs = worked;
        self.peak_bytes = self.peak_bytes.max(size);
        while (self.sizes.len() + 1) as f64 * FIRST_SPACING_SECS * 2f64.powi(self.halvings) <= worked {
            self.sizes.push(size);
            if self.sizes.len() == MOST_POINTS {
                self.sizes = self.sizes.iter().skip(1).step_by(2).copied().collect();
                self.halvings += 1;
            }
        }
    }

    /// Returns at least one size. The true peak falls between two points, so it replaces the highest of them.
    pub fn sizes(&self) -> Vec<f64> {
        let highest = (0..self.sizes.len()).max_by_key(|at| self.sizes[*at]).unwrap_or(0);
        let size = |at: usize| if at == highest { self.peak_bytes } else { self.sizes[at] };
        (0..self.sizes.len().max(1)).map(|at| size(at) as f64).collect()
    }
}

#[cfg(test)]
#[test]
fn a_long_stage_keeps_its_shape_and_its_peak_in_few_points() {
    let mut curve = Curve::default();
    for tick in 1..=4000 {
        curve.note(tick as f64 / 4.0, if tick <= 1001 { tick } else { 200 });
    }
    let sizes = curve.sizes();
    let peak_at = sizes.iter().position(|size| *size == 1001.0).unwrap();
    assert!(sizes.len() < MOST_POINTS && (peak_at + 1).abs_diff(sizes.len() / 4) <= 1, "{sizes:?}");
    assert_eq!((curve.work_secs, sizes[sizes.len() - 1]), (1000.0, 200.0));
}
