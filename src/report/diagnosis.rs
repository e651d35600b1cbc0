//! Why a build failed. It rules out only what was watched, and names what could not be.

use super::{
    disks,
    figures::{Cause, Diagnosis, HeavyFile},
};
use crate::{
    govern::{events::Usage, model::disk::DiskState, os::Ceiling},
    text::join,
    units::{GIB, MIB, Size},
};

/// Programs double their arrays, so one that had this share of its limit may well have asked for more.
const NEAR_A_CEILING: f64 = 0.5;
const LITTLE_COMMIT: u64 = 512 * MIB;

/// What the system says of the ways to run out of memory or space, or to be refused either.
#[derive(Debug, Default)]
pub struct Evidence {
    /// A process of the build was killed for memory, or on Windows was refused it.
    pub ran_out_of_memory: bool,
    /// The command ended as one does that outgrows `ulimit -f`.
    pub wrote_too_much: bool,
    /// The swap that there is on disks.
    pub swap_bytes: u64,
    /// The nearest that a process came to its `ulimit`.
    pub ceiling: Option<Ceiling>,
    /// The limits that the whole build had: the flag of `ulimit`, and the bytes.
    pub limits: Vec<(&'static str, u64)>,
    /// Where the kernel does not overcommit, the least that it could still grant.
    pub least_commit: Option<u64>,
    /// Memory and swap were all but used up at some moment.
    pub was_nearly_full: bool,
    /// The program, such as docker, through which the build compiled on another machine.
    pub remote_builder: Option<&'static str>,
    /// The build itself did not fail, and this is what went wrong beside it.
    pub own_failure: Option<String>,
}

/// `fullest` is the tick with the most memory in use.
pub fn diagnose(
    evidence: &Evidence,
    disks: &[DiskState],
    fullest: Usage,
    heaviest: Option<&HeavyFile>,
) -> Diagnosis {
    let (cause, message) = if let Some(message) = &evidence.own_failure {
        (Cause::Other, message.clone())
    } else if evidence.ran_out_of_memory {
        (Cause::OutOfMemory, killed(evidence, fullest, heaviest))
    } else if let Some(message) = full_disk(disks, evidence) {
        (Cause::DiskFull, message)
    } else if let Some(message) = refused(evidence) {
        (Cause::OutOfMemory, message)
    } else {
        (Cause::Other, unexplained(disks, evidence))
    };
    Diagnosis { cause, message }
}

/// The command that adds enough swap to what there is for a stage of that size to go on.
pub fn swap_command(swap_bytes: u64, stage_bytes: u64) -> String {
    // The stage's true peak is unknown, but no recorded peak is twice another, so its size again is enough.
    format!("`buildprep swap {}G`", (swap_bytes + stage_bytes).div_ceil(GIB))
}

fn killed(evidence: &Evidence, fullest: Usage, heaviest: Option<&HeavyFile>) -> String {
    let advice =
        match heaviest.filter(|heavy| heavy.too_large || heavy.peak_bytes > fullest.budget_bytes / 10 * 8) {
            Some(HeavyFile { file, stage, peak_bytes, .. }) => format!(
                "{stage} of {file} alone had reached {}; give it more memory, or swap with {}",
                Size(*peak_bytes),
                swap_command(evidence.swap_bytes, *peak_bytes)
            ),
            None => "lower MAX_JOBS or --memory, or add swap with `buildprep swap SIZE`".into(),
        };
    format!("the build ran out of memory, with {} in use: {advice}", Size(fullest.used_bytes))
}

fn full_disk(disks: &[DiskState], evidence: &Evidence) -> Option<String> {
    match evidence.limits.iter().find(|(flag, _)| *flag == "-f") {
        Some((_, most)) if evidence.wrote_too_much => {
            Some(format!("a file outgrew the {} that `ulimit -f` allows; raise that limit", Size(*most)))
        }
        _ => disks.iter().find_map(disks::shortage),
    }
}

fn refused(evidence: &Evidence) -> Option<String> {
    let near = evidence.ceiling.as_ref().filter(|ceiling| ceiling.share() >= NEAR_A_CEILING);
    let by_ulimit = near.map(|Ceiling { process, flag, limit_bytes: limit, reached_bytes: reached }| {
        format!(
            "the build was probably refused memory: {process} had reached {} of the {} that `ulimit {flag}` allows; raise that limit",
            Size(*reached),
            Size(*limit)
        )
    });
    by_ulimit.or(evidence.least_commit.filter(|left| *left < LITTLE_COMMIT).map(|left| {
        format!(
            "the build was probably refused memory: vm.overcommit_memory is 2, and only {} more could be had; add swap with `buildprep swap SIZE`, or lower MAX_JOBS",
            Size(left)
        )
    }))
}

fn unexplained(disks: &[DiskState], evidence: &Evidence) -> String {
    let mut limits = evidence.limits.clone();
    limits.extend(evidence.ceiling.iter().map(|ceiling| (ceiling.flag, ceiling.limit_bytes)));
    limits.sort_unstable();
    limits.dedup_by_key(|(flag, _)| *flag);
    let mut doubts: Vec<String> = limits
        .iter()
        .map(|(flag, most)| format!("the {} that `ulimit {flag}` allows", Size(*most)))
        .collect();
    doubts.extend(
        evidence.least_commit.map(|_| "vm.overcommit_memory=2, under which memory can be refused".into()),
    );
    doubts.extend(
        evidence.was_nearly_full.then(|| "a killer such as earlyoom, since memory was nearly full".into()),
    );
    doubts.extend(
        evidence
            .remote_builder
            .map(|client| format!("the memory and disk of the machine where {client} compiles")),
    );
    doubts.extend(
        disks
            .iter()
            .filter(|disk| !disk.had_room())
            .map(|disk| format!("{}, which was full already", disks::name(disk))),
    );

    let roomy: Vec<_> =
        disks.iter().filter(|disk| disk.had_room()).map(|disk| disk.mount.display()).collect();

    let mut message =
        String::from("the build failed; see its own output. No process was seen to be killed for memory");
    if !roomy.is_empty() {
        message += &format!(", and there was room on {}", join(roomy, " and "));
    }
    if !doubts.is_empty() {
        message += &format!(". Not ruled out: {}", join(doubts, "; "));
    }
    message
}

#[cfg(test)]
#[test]
fn a_limit_is_blamed_only_if_it_was_neared_and_is_never_ruled_out() {
    let ceiling = |reached| {
        Some(Ceiling { process: "cicc of a".into(), flag: "-v", limit_bytes: GIB, reached_bytes: reached })
    };
    for (evidence, cause, part) in [
        (
            Evidence { ceiling: ceiling(900 * MIB), ..Evidence::default() },
            Cause::OutOfMemory,
            "cicc of a had",
        ),
        (
            Evidence { ceiling: ceiling(MIB), ..Evidence::default() },
            Cause::Other,
            "ruled out: the 1 GiB that",
        ),
        (
            Evidence { least_commit: Some(MIB), ..Evidence::default() },
            Cause::OutOfMemory,
            "overcommit_memory",
        ),
        (
            Evidence { least_commit: Some(GIB), ..Evidence::default() },
            Cause::Other,
            "ruled out: vm.overcommit",
        ),
        (Evidence { was_nearly_full: true, ..Evidence::default() }, Cause::Other, "earlyoom"),
        (
            Evidence { remote_builder: Some("docker"), ..Evidence::default() },
            Cause::Other,
            "where docker compiles",
        ),
    ] {
        let found = diagnose(&evidence, &[], Usage::default(), None);
        assert!(found.cause == cause && found.message.contains(part), "{found:?}");
    }
}
