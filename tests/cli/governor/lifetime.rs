//! The node's governor lasts for as long as something relies on it.

use super::namespace::in_a_namespace;

/// `ci_job NAME` starts a process named as the one that GitHub's runner keeps for a job, and `step NAME LINE`
/// runs a line in it.
const JOBS: &str = r#"
    cp /bin/bash Runner.Worker
    ci_job() {
        mkfifo "$1.in" "$1.out"
        ./Runner.Worker -c 'while read -r line <$0.in; do eval "$line" >&2; echo $? >$0.out; done' "$1" &
    }
    step() { echo "$2" >"$1.in" && is "$(<"$1.out")" 0; }
    prepare='buildprep maximize --govern --no-env'
"#;

#[test]
fn one_jobs_stop_waits_for_another_job_until_that_one_dies() {
    in_a_namespace(&format!(
        r#"{JOBS}
        ci_job a
        step a "$prepare"
        ci_job b
        step a 'buildprep govern stop --report a.json >said'
        status_has 'is running' && present a.json || fail 'it stopped under the other job'
        has "$(<said)" 'it goes on for 1 CI job, and then stops by itself'
        kill -KILL $!
        eventually status_has 'not running'
        "#
    ));
}

#[test]
fn a_job_that_dies_before_its_post_step_leaves_no_governor_unless_one_was_started_to_last() {
    in_a_namespace(&format!(
        r#"{JOBS}
        ci_job a
        step a "$prepare"
        status_has 'it goes on for 1 CI job'
        kill -KILL $!
        eventually status_has 'not running'

        ci_job b
        step b "$prepare && buildprep govern start"
        kill -KILL $! && wait $! || true
        buildprep govern report r.json
        status_has 'is running'
        buildprep govern stop
        status_has 'not running'
        exits 3 'it is not running' buildprep govern report stale.json
        absent stale.json
        "#
    ));
}

#[test]
fn it_goes_on_for_a_run_or_a_compile_unless_forced_and_reports_meanwhile() {
    in_a_namespace(
        r#"
        buildprep govern start
        mkfifo finish
        buildprep run --cuda 12.8 -- bash -c ': >begun; read <finish' &
        eventually test -e begun
        exits 0 'it goes on for 1 `run` command' buildprep govern stop
        echo >finish
        eventually status_has 'not running'

        buildprep govern start
        pid=$(governor_pid)
        ./cicc a.cu -o a.log "${endless[@]}" &
        first=$!
        eventually status_has cicc
        kill $first
        eventually status_has '0 builds'
        buildprep govern report r.json
        has "$(<r.json)" '"stage": "cicc"'
        ./cicc b.cu -o b.log "${endless[@]}" &
        eventually status_has cicc
        exits 0 'it goes on for 1 build' buildprep govern stop
        # A report in the gap between two compiles does not cut the wait short.
        kill $!
        eventually status_has '0 builds'
        buildprep govern report r.json
        is "$(governor_pid)" "$pid"
        buildprep govern stop --force
        status_has 'not running'
        "#,
    );
}

#[test]
fn it_comes_back_after_a_crash_even_if_its_binary_has_gone() {
    in_a_namespace(
        r#"
        cp /run/bin/buildprep /run/of-the-job
        /run/of-the-job govern start
        rm /run/of-the-job
        first=$(governor_pid)
        kill -KILL "$first"
        has_another() { [[ $(governor_pid) != "$first" ]]; }
        eventually has_another
        status_has 'is running'
        ./cicc a.cu -o a.log "${endless[@]}" &
        eventually status_has cicc
        second=$(governor_pid)
        buildprep govern stop --force
        absent "/proc/$second/cwd"
        is "$(pgrep -c --runstates R,S bp-supervisor || true)" 0
        "#,
    );
}

#[test]
fn a_crash_between_two_compiles_does_not_cut_a_pending_stop_short() {
    in_a_namespace(
        r#"
        buildprep govern start
        first=$(governor_pid)
        ./cicc a.cu -o a.log "${endless[@]}" &
        eventually status_has cicc
        exits 0 'it goes on for 1 build' buildprep govern stop
        kill $!
        eventually status_has '0 builds'
        kill -KILL "$first"
        has_another() { [[ $(governor_pid) != "$first" ]]; }
        eventually has_another
        status_has 'it goes on for 1 build'
        "#,
    );
}

#[test]
fn a_governor_that_cannot_wait_for_other_jobs_is_stopped_only_by_force() {
    in_a_namespace(
        r#"
        sleep 600 &
        mkdir /run/buildprep
        echo "{\"pid\": $!, \"process_start\": $(cut -d ' ' -f 22 /proc/$!/stat)}" >/run/buildprep/govern.json
        exits 3 'an earlier release' buildprep govern stop
        status_has 'is running'
        buildprep govern stop --force
        status_has 'not running'
        "#,
    );
}
