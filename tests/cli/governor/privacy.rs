//! Nothing that one user can read names another's files or containers.

use super::namespace::*;

#[test]
fn the_nodes_governor_names_a_file_only_to_its_user_and_to_root() {
    in_a_namespace(
        r#"
        buildprep govern start
        as_user 1001 ./cicc secret.cu -o log "${endless[@]}" &
        eventually status_has secret
        has "$(as_user 1001 buildprep govern status)" secret
        seen=$(as_user 1002 buildprep govern status; as_user 1002 buildprep govern status --json)
        has "$seen" cicc
        lacks "$seen" secret
        lacks "$seen" 'uid 1001'
        exits 1 '' grep -r secret /run/buildprep
        pkill -P $! || kill $!
        eventually status_has '0 builds'
        GITHUB_STEP_SUMMARY=summary buildprep govern stop --report r.json --report r.html
        has "$(<summary)" cicc
        exits 1 '' grep -r secret summary r.json r.html /run/buildprep /var/lib
        "#,
    );
}

/// A `run` whose command is a container's client, and beside it a container that the command did not start.
/// It leaves the priority of the container's compiler in `$priority`.
const BESIDE_A_CONTAINER: &str = r#"
    mkfifo finish
    exec 8>lock && flock 8
    cp /bin/bash podman
    buildprep run --cuda 12.8 --nice --progress plain --report r.json --report r.html -- \
        ./podman -c ': >begun; read <finish' 2>said 8>&- &
    run=$!
    eventually test -e begun
    unshare --pid --fork ./cicc secret.cu -o log 300 10 20 30 40 lock 8>&- &
    eventually status_has secret
    [[ -z $is_own ]] || eventually grep -q '; memory ' said
    priority=$(ps -o ni= -C cicc | xargs)
    exec 8>&-
    wait $!
    echo >finish
    wait $run
"#;

#[test]
fn a_run_on_a_shared_machine_neither_counts_nor_slows_a_container_that_may_be_anothers() {
    in_a_namespace(&format!(
        r#"
        buildprep govern start
        {BESIDE_A_CONTAINER}
        mkdir -p cache
        exits 1 '' grep -r secret said r.json r.html cache
        is "$priority" "$(nice)"
        lacks "$(<r.json)" '"stage": "cicc"'
        "#
    ));
}

#[test]
fn on_a_disposable_machine_every_container_is_the_jobs_own() {
    in_a_namespace(&format!(
        r#"
        buildprep govern start --disposable --add-swap=false
        is_own=yes
        {BESIDE_A_CONTAINER}
        has "$(<r.json)" '"file": "secret"'
        is "$priority" 19
        "#
    ));
}
