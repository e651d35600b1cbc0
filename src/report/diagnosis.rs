//! Why a build failed. It rules out only what was watched, and names what could not be.

use super::{
    disks::Watched,
    figures::{Cause, Diagnosis, HeavyFile, Report},
};
use crate::{
    govern::os::Ceiling,
    host::{self, SwapKind},
    text::join,
    units::{GIB, MIB, Size},
};

/// Programs double their arrays, so one that had this share of its limit may well have asked for more.
const NEAR_A_CEILING: f64 = 0.5;
const LITTLE_COMMIT: u64 = 512 * MIB;
const SIGXFSZ: i32 = 25;

/// What the system says of the ways to be refused memory or space, which leave no kill to count.
#[derive(Debug, Default)]
pub struct Evidence {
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
    /// The kernel killed a compiler for memory, in a container that is not known to be the build's.
    pub has_unowned_kill: bool,
}

pub fn diagnose(report: &Report, disks: &[Watched], was_killed: bool, evidence: &Evidence) -> Diagnosis {
    let memory = || was_killed.then(|| killed(report)).map(|message| (Cause::OutOfMemory, message));
    let disk = || full_disk(report, disks, evidence).map(|message| (Cause::DiskFull, message));
    let refusal = || refused(evidence).map(|message| (Cause::OutOfMemory, message));
    let (cause, message) = memory()
        .or_else(disk)
        .or_else(refusal)
        .unwrap_or_else(|| (Cause::Other, unexplained(disks, evidence)));
    Diagnosis { cause, message }
}

/// The command that adds enough swap for a stage of that size to go on.
pub fn swap_command(size: u64) -> String {
    let areas = host::swap_areas().unwrap_or_default();
    let there: u64 =
        areas.iter().filter(|area| area.kind != SwapKind::Zram).map(|area| area.size_bytes).sum();
    // The stage's true peak is unknown, but no recorded peak is twice another, so its size again is enough.
    format!("`buildprep swap {}G`", (there + size).div_ceil(GIB))
}

fn killed(report: &Report) -> String {
    let heaviest = report.heaviest_files.first();
    let advice =
        match heaviest.filter(|heavy| heavy.too_large || heavy.peak_bytes > report.budget_bytes / 10 * 8) {
            Some(HeavyFile { file, stage, peak_bytes, .. }) => format!(
                "{stage} of {file} alone had reached {}; give it more memory, or swap with {}",
                Size(*peak_bytes),
                swap_command(*peak_bytes)
            ),
            None => "lower MAX_JOBS or --memory, or add swap with `buildprep swap SIZE`".into(),
        };
    format!("the build ran out of memory, with {} in use: {advice}", Size(report.peak_memory_bytes))
}

fn full_disk(report: &Report, disks: &[Watched], evidence: &Evidence) -> Option<String> {
    let wrote_too_much = report.signal == Some(SIGXFSZ) || report.exit_code == Some(128 + SIGXFSZ);
    match evidence.limits.iter().find(|(flag, _)| *flag == "-f" && wrote_too_much) {
        Some((_, most)) => {
            Some(format!("a file outgrew the {} that `ulimit -f` allows; raise that limit", Size(*most)))
        }
        None => disks.iter().find_map(|disk| Some(format!("{disk} {}", disk.shortage()?))),
    }
}

fn refused(evidence: &Evidence) -> Option<String> {
    let near = evidence.ceiling.as_ref().filter(|ceiling| ceiling.share() >= NEAR_A_CEILING);
    let by_ulimit = near.map(|Ceiling { process, flag, limit, reached }| {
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

fn unexplained(disks: &[Watched], evidence: &Evidence) -> String {
    let mut limits = evidence.limits.clone();
    limits.extend(evidence.ceiling.iter().map(|ceiling| (ceiling.flag, ceiling.limit)));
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
        disks.iter().filter(|disk| !disk.had_room()).map(|disk| format!("{disk}, which was full already")),
    );

    if evidence.has_unowned_kill {
        doubts.push(
            "a compiler's death for memory, in a container that may be this build's or another's".into(),
        );
    }

    let roomy: Vec<_> =
        disks.iter().filter(|disk| disk.had_room()).map(|disk| disk.mount().display()).collect();
    let whose = if evidence.has_unowned_kill { " of its own" } else { "" };
    let mut message =
        format!("the build failed; see its own output. No process{whose} was seen to be killed for memory");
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
    let ceiling = |reached| Some(Ceiling { process: "cicc of a".into(), flag: "-v", limit: GIB, reached });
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
        (Evidence { has_unowned_kill: true, ..Evidence::default() }, Cause::Other, "or another's"),
        (
            Evidence { remote_builder: Some("docker"), ..Evidence::default() },
            Cause::Other,
            "where docker compiles",
        ),
    ] {
        let found = diagnose(&Report::default(), &[], false, &evidence);
        assert!(found.cause == cause && found.message.contains(part), "{found:?}");
    }
}
