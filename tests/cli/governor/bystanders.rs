//! The node's governor harms nobody who did not choose it.

use super::{namespace::*, support::with_compiler};

#[test]
fn a_compiler_is_no_likelier_to_be_killed_for_memory_than_it_was() {
    in_a_namespace(
        r#"
        buildprep govern start
        choom -n 600 -- ./cicc a.cu -o a.log "${endless[@]}" &
        eventually status_has cicc
        is "$(</proc/$!/oom_score_adj)" 600
        "#,
    );
}

/// A shell with job control leaves a job of two compiles on one CPU, and exits once the governor has had its say.
const DISOWNED_JOB: &str = r#"
    cpu=$(sed -n 's/^Cpus_allowed_list:.\([0-9]*\).*/\1/p' /proc/self/status)
    echo 'for f in a b; do ./cicc $f.cu -o $f.log "$@" & echo $! >>pids; done; wait' >job
    mkfifo leave
    setsid taskset -c "$cpu" bash -c 'set -m; bash job "$@" & disown; read <leave' - "${endless[@]}" &
    shell=$!
    has_both() { [[ $(buildprep govern status | grep -c cicc) == 2 ]]; }
    eventually has_both
    one_is_paused() { is_paused "$(head -n 1 pids)" || is_paused "$(tail -n 1 pids)"; }
    survives_its_shell() {
        echo >leave
        wait $shell
        buildprep govern stop --force
        for pid in $(<pids); do
            grep -q '^State:.[RS]' "/proc/$pid/status" || fail "$pid was hung up"
        done
    }
"#;

#[test]
fn a_background_job_with_a_paused_compile_outlives_its_shell() {
    in_a_namespace(&format!(
        "buildprep govern start {DISOWNED_JOB} eventually one_is_paused; survives_its_shell"
    ));
}

#[test]
fn without_ptrace_such_a_job_is_not_paused_and_the_job_count_is_always_the_safe_one() {
    let sandbox = with_compiler();
    sandbox.compile("no_ptrace.c", "no-ptrace", &[]);
    in_a_namespace_of(
        &sandbox,
        &format!(
            r#"
            jobs_given() {{ buildprep env --cuda 12.8 --arch 8.0 --cpus 2 --job-memory 1M --json | grep -oP '"MAX_JOBS": "?\K\d+'; }}
            safe=$(jobs_given)
            buildprep govern start
            is "$(jobs_given)" "$safe"
            buildprep govern stop
            setpriv --bounding-set -sys_ptrace buildprep govern start
            status_has CAP_SYS_PTRACE
            buildprep govern stop
            ./no-ptrace /run/bin/buildprep govern start
            {DISOWNED_JOB}
            survives_its_shell
            "#
        ),
    );
}

#[test]
fn files_of_one_name_are_learned_apart_for_each_user_and_folder() {
    in_a_namespace(
        r#"
        buildprep govern start
        mkdir -m 777 one two
        for place in '1001 one' '1001 one' '1001 two' '1002 two'; do
            read -r user folder <<<"$place"
            rm -f "$folder/log"
            exec 8>"$folder/lock" && chmod 666 "$folder/lock" && flock 8
            as_user "$user" env -C "$folder" ../cicc kernel.cu -o log 100 10 lock 8>&- &
            eventually status_has cicc
            exec 8>&-
            wait $!
            eventually status_has '0 builds'
        done
        buildprep govern stop
        profile=/var/lib/buildprep/profile.json
        is "$(grep -o '":\[' $profile | wc -l) $(stat -c %a $profile)" '3 600'
        lacks "$(<$profile)" kernel
        "#,
    );
}
