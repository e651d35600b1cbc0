//! A scripted daemon, for the faults that a real one does not show on demand.

use super::*;
use crate::converge::Convergence;
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixListener,
    sync::{Arc, Mutex},
};

type Reply = Option<(u16, Value)>;

struct Pruned {
    requests: Vec<String>,
    notes: String,
    error: String,
    changed: bool,
}

const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const NEVER: &str = "0001-01-01T00:00:00Z";

/// A stopped container that a GitHub runner made, as the daemon lists it.
fn container(id: &str) -> Value {
    json!({"Id": id, "Names": [id], "State": "exited", "Created": 1, "ImageID": "sha256:0", "Mounts": [],
        "Labels": {"5bedb4": ""}})
}

fn container_details(finished: &str) -> Value {
    json!({"State": {"StartedAt": NEVER, "FinishedAt": finished}, "ExecIDs": null,
        "Config": {"Image": "app", "Env": ["GITHUB_ACTIONS=true"]},
        "HostConfig": {"RestartPolicy": {"Name": "no"}, "AutoRemove": false}})
}

fn image(id: &str, tags: &[&str]) -> Value {
    json!({"Id": id, "RepoTags": tags, "RepoDigests": null, "Created": 1, "Size": 1})
}

fn image_details(id: &str, tagged: &str) -> Value {
    json!({"Id": id, "Size": 1, "Metadata": {"LastTagTime": tagged}})
}

fn volume(name: &str) -> Value {
    json!({"Name": name, "Driver": "local", "CreatedAt": LONG_AGO})
}

fn cache_record() -> Value {
    json!({"Type": "regular", "Size": 5, "InUse": false, "Shared": false, "CreatedAt": LONG_AGO, "LastUsedAt": null})
}

/// Prunes a lasting machine with `--all --volumes`. `script` sees each request, and those before it.
fn prune(script: impl Fn(&str, &[String]) -> Reply + Send + 'static) -> Result<Pruned> {
    prune_with(PruneSettings { all: Some(true), volumes: Some(true), ..PruneSettings::default() }, script)
}

fn prune_with(
    settings: PruneSettings,
    script: impl Fn(&str, &[String]) -> Reply + Send + 'static,
) -> Result<Pruned> {
    let folder = tempfile::tempdir()?;
    let socket = folder.path().join("docker.sock");
    let root = folder.path().to_owned();
    let listener = UnixListener::bind(&socket)?;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let request = head[0].replace("/v1.44", "").split(['?']).next().unwrap().replace(" HTTP/1.0", "");
            let mut log = log.lock().unwrap();
            let (status, body) = script(&request, &log).unwrap_or(match request.as_str() {
                "GET /version" => (200, json!({"ApiVersion": "1.44"})),
                "GET /info" => {
                    (200, json!({"DockerRootDir": root, "ServerVersion": "26.1", "Driver": "overlay2"}))
                }
                "GET /system/df" | "GET /volumes" => (200, json!({"Volumes": null})),
                _ => (200, Value::Null),
            });
            log.push(request);
            write!(&stream, "HTTP/1.0 {status} X\r\n\r\n{body}").unwrap();
        }
    });
    let engine = Engine::at(socket, engine::PATIENCE)?.unwrap();
    let daemon = Some(Daemon { layout: Layout::of(&engine), engine }).into();
    let mut convergence = Convergence::default();
    convergence.add(Prune { daemon, ..Prune::new(settings, Permissions::default()) });
    let error = convergence.apply(&mut Ledger::default(), &|_, _| Ok(false)).err();
    Ok(Pruned {
        requests: seen.lock().unwrap().clone(),
        notes: convergence.outcomes[0].notes.join("\n"),
        error: error.map_or(String::new(), |error| format!("{error:#}")),
        changed: convergence.changed(),
    })
}

fn times(requests: &[String], request: &str) -> usize {
    requests.iter().filter(|seen| *seen == request).count()
}

/// Guards against one container's error ending the whole prune (docuum 341).
#[test]
fn a_container_that_is_stuck_vanishes_or_starts_does_not_stop_the_rest() {
    let Pruned { requests, notes, error, .. } = prune(|request, before| match request {
        "GET /containers/json" => {
            let left = ["stuck", "vanishing", "starting", "plain"]
                .into_iter()
                .filter(|id| *id == "starting" || times(before, &format!("DELETE /containers/{id}")) == 0);
            Some((200, left.map(container).collect()))
        }
        "GET /containers/stuck/json" => Some((500, json!({"message": "removal in progress"}))),
        "DELETE /containers/vanishing" => Some((404, json!({"message": "no such container"}))),
        "DELETE /containers/starting" => Some((409, json!({"message": "it is running"}))),
        _ => request.starts_with("GET /containers/").then(|| (200, container_details(LONG_AGO))),
    })
    .unwrap();
    assert_eq!(["stuck", "plain"].map(|id| times(&requests, &format!("DELETE /containers/{id}"))), [0, 1]);
    assert_eq!(error, "");
    assert!(notes.contains("spared stuck, which cannot be inspected"), "{notes}");
    assert!(notes.contains("starting") && notes.contains("it is running"), "{notes}");
}

/// Guards against failing when the daemon answers that another prune is running (mycroft-skills 1599).
#[test]
fn another_prune_is_waited_for() {
    let Pruned { requests, .. } = prune(|request, before| match request {
        "GET /system/df" => Some((200, json!({"BuildCache": [cache_record()]}))),
        "POST /build/prune" if times(before, request) < 2 => {
            Some((409, json!({"message": "already running"})))
        }
        _ => None,
    })
    .unwrap();
    assert_eq!(times(&requests, "POST /build/prune"), 3);
}

/// Guards against reporting success when a volume is still listed after its deletion (buildx 4067).
#[test]
fn a_volume_that_outlives_its_deletion_is_a_failure() {
    let pruned = prune(|request, _| {
        (request == "GET /system/df").then(|| (200, json!({"Volumes": [volume("leak")]})))
    });
    assert!(pruned.unwrap().error.contains("did not take effect"));
}

#[test]
fn a_daemon_that_is_too_old_is_refused() {
    let error = prune(|_, _| Some((200, json!({"ApiVersion": "1.30"})))).err().unwrap();
    assert!(error.to_string().contains("upgrade to Docker 20.10"));
}

const DELETIONS: [&str; 5] = [
    "DELETE /containers/exited",
    "DELETE /networks/github_network_1",
    "DELETE /images/sha256:1",
    "POST /build/prune",
    "DELETE /volumes/unused",
];

/// A daemon that holds one old leftover of each kind, until it is deleted.
fn one_of_each(request: &str, before: &[String]) -> Reply {
    let unless_deleted =
        |kind: usize, object| if times(before, DELETIONS[kind]) == 0 { json!([object]) } else { json!([]) };
    let volumes = unless_deleted(4, volume("unused"));
    let body = match request {
        "GET /containers/json" => unless_deleted(0, container("exited")),
        "GET /networks" => unless_deleted(
            1,
            json!({"Name": "github_network_1", "Driver": "bridge", "Scope": "local", "Created": LONG_AGO}),
        ),
        "GET /images/json" => unless_deleted(2, image("sha256:1", &[])),
        "GET /system/df" => json!({"Volumes": volumes, "BuildCache": [cache_record()]}),
        "GET /volumes" => json!({"Volumes": volumes}),
        "GET /containers/exited/json" => container_details(LONG_AGO),
        "GET /images/sha256:1/json" => image_details("sha256:1", LONG_AGO),
        _ => return None,
    };
    Some((200, body))
}

#[test]
fn whichever_call_fails_the_rest_is_done_and_the_failure_is_told() {
    let healthy = prune(one_of_each).unwrap();
    assert_eq!(DELETIONS.map(|deletion| times(&healthy.requests, deletion)), [1; 5]);
    for broken in healthy.requests.into_iter().collect::<std::collections::BTreeSet<_>>() {
        let failing = broken.clone();
        let pruned = prune(move |request, before| {
            if request == failing {
                Some((500, json!({"message": "it is damaged"})))
            } else {
                one_of_each(request, before)
            }
        })
        .unwrap();
        let untried: Vec<_> =
            DELETIONS.into_iter().filter(|deletion| times(&pruned.requests, deletion) == 0).collect();
        let expected = match broken.as_str() {
            "GET /containers/json" => &DELETIONS[..2],
            "GET /containers/exited/json" => &DELETIONS[..1],
            "GET /networks" => &DELETIONS[1..2],
            "GET /images/json" | "GET /images/sha256:1/json" => &DELETIONS[2..3],
            _ => &[],
        };
        assert_eq!(untried, expected, "{broken}");
        let is_told = pruned.error.contains("it is damaged") || pruned.notes.contains("it is damaged");
        assert!(is_told || ["GET /version", "GET /events"].contains(&broken.as_str()), "{broken}");
    }
}

#[test]
fn a_step_that_fails_counts_as_a_change() {
    let pruned = prune(|request, _| match request {
        "GET /system/df" => Some((200, json!({"Volumes": [volume("half")]}))),
        "DELETE /volumes/half" => Some((500, json!({"message": "some files are busy"}))),
        _ => None,
    })
    .unwrap();
    assert!(pruned.changed && pruned.error.starts_with("cannot remove volume half"), "{}", pruned.error);
}

#[test]
fn an_old_image_stays_if_it_was_just_pulled_or_nothing_tells_when_it_was() {
    let deletions = |tagged: &'static str, pulled: i64| {
        let pruned = prune(move |request, _| match request {
            "GET /images/json" => Some((200, json!([image("1", &["cuda:devel"])]))),
            "GET /events" => Some((200, json!({"Actor": {"ID": "cuda:devel"}, "time": pulled}))),
            _ => request.starts_with("GET /images/").then(|| (200, image_details("1", tagged))),
        });
        times(&pruned.unwrap().requests, "DELETE /images/cuda:devel")
    };
    assert_eq!(
        [deletions(LONG_AGO, 1), deletions(LONG_AGO, host::now() - 60), deletions(NEVER, 1)],
        [1, 0, 0]
    );
}

fn deletions(pruned: &Pruned) -> Vec<&str> {
    pruned.requests.iter().map(String::as_str).filter(|request| !request.starts_with("GET")).collect()
}

#[test]
fn a_lasting_machine_keeps_a_persons_container_and_untagged_image() {
    let pruned = prune_with(PruneSettings::default(), |request, _| {
        let with = |mut object: Value, key: &str, value: Value| {
            object[key] = value;
            object
        };
        let body = match request {
            "GET /containers/json" => json!([
                container("github"),
                with(container("gitlab"), "Labels", json!({"com.gitlab.gitlab-runner.managed": "true"})),
                with(container("thesis"), "Labels", json!({"facade": "stone"})),
                with(container("ticket"), "Labels", json!({"104233": ""})),
                with(container("from-a-committed-job"), "ImageID", json!("committed")),
            ]),
            "GET /images/json" => {
                json!([
                    image("untagged", &[]),
                    with(image("committed", &["debug:1"]), "Labels", json!({"5bedb4": ""}))
                ])
            }
            "GET /containers/ticket/json" | "GET /containers/gitlab/json" => {
                with(container_details(LONG_AGO), "Config", json!({"Image": "app", "Env": null}))
            }
            _ if request.starts_with("GET /containers/") => container_details(LONG_AGO),
            _ if request.starts_with("GET /images/") => image_details("untagged", LONG_AGO),
            _ => return None,
        };
        Some((200, body))
    })
    .unwrap();
    assert_eq!(deletions(&pruned), ["DELETE /containers/github", "DELETE /containers/gitlab"]);
    assert!(pruned.notes.contains("--containers") && pruned.notes.contains("--dangling"), "{}", pruned.notes);
}

#[test]
fn a_time_that_cannot_be_read_counts_as_new() {
    let pruned = prune(|request, before| {
        let (status, body) = one_of_each(request, before)?;
        Some((status, serde_json::from_str(&body.to_string().replace(LONG_AGO, "last Tuesday")).unwrap()))
    })
    .unwrap();
    assert_eq!((deletions(&pruned), pruned.error.as_str()), (vec![], ""));
}

#[test]
fn a_container_that_exited_at_no_known_time_counts_as_new() {
    let pruned = prune(|request, before| match request {
        "GET /containers/exited/json" => Some((200, container_details(NEVER))),
        _ => one_of_each(request, before),
    })
    .unwrap();
    assert_eq!(deletions(&pruned), DELETIONS[1..]);
}

#[test]
fn a_key_that_a_deletion_depends_on_is_never_assumed() {
    for (key, deletion) in
        [("Mounts", 0), ("RestartPolicy", 0), ("FinishedAt", 0), ("RepoTags", 2), ("CreatedAt", 4)]
    {
        let pruned = prune(move |request, before| {
            let (status, body) = one_of_each(request, before)?;
            Some((status, serde_json::from_str(&body.to_string().replace(key, "Renamed")).unwrap()))
        })
        .unwrap();
        assert!(!deletions(&pruned).contains(&DELETIONS[deletion]), "{key}");
    }
}
