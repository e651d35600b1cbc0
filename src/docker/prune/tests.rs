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

/// Prunes everything. `script` sees each request, and those before it. Returns them all, and the notes.
fn prune(script: impl Fn(&str, &[String]) -> Reply + Send + 'static) -> Result<(Vec<String>, String)> {
    let folder = tempfile::tempdir()?;
    let (socket, root) = (folder.path().join("docker.sock"), folder.path().to_owned());
    let (listener, seen) = (UnixListener::bind(&socket)?, Arc::new(Mutex::new(Vec::new())));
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
                "GET /info" => (200, json!({"DockerRootDir": root})),
                _ => (200, Value::Null),
            });
            log.push(request);
            write!(&stream, "HTTP/1.0 {status} X\r\n\r\n{body}").unwrap();
        }
    });
    let engine = Engine::at(socket, engine::PATIENCE)?.unwrap();
    let layout = Layout::of(&engine)?;
    let settings = PruneSettings { all: Some(true), volumes: Some(true), ..PruneSettings::default() };
    let mut run = Convergence::default();
    run.add(Prune {
        daemon: Some((engine, layout)).into(),
        ..Prune::new(&settings, Permissions::decide(Some(true)))
    });
    run.apply(&mut Ledger::default(), &|_, _| Ok(false))?;
    let requests = seen.lock().unwrap().clone();
    Ok((requests, run.outcomes[0].notes.join("\n")))
}

fn times(requests: &[String], request: &str) -> usize {
    requests.iter().filter(|seen| *seen == request).count()
}

/// docuum 341.
#[test]
fn a_container_that_is_stuck_vanishes_or_starts_does_not_stop_the_rest() {
    let (requests, notes) = prune(|request, before| match request {
        "GET /containers/json" => {
            let left = ["stuck", "vanishing", "starting", "plain"]
                .into_iter()
                .filter(|id| *id == "starting" || times(before, &format!("DELETE /containers/{id}")) == 0);
            Some((200, left.map(|id| json!({"Id": id, "Names": [id], "State": "exited"})).collect()))
        }
        "GET /containers/stuck/json" => Some((500, json!({"message": "removal in progress"}))),
        "DELETE /containers/vanishing" => Some((404, json!({"message": "no such container"}))),
        "DELETE /containers/starting" => Some((409, json!({"message": "it is running"}))),
        _ => request.starts_with("GET /containers/").then(|| (200, json!({}))),
    })
    .unwrap();
    assert_eq!(["stuck", "plain"].map(|id| times(&requests, &format!("DELETE /containers/{id}"))), [0, 1]);
    assert!(notes.contains("starting") && notes.contains("it is running"), "{notes}");
}

/// mycroft-skills 1599.
#[test]
fn another_prune_is_waited_for() {
    let (requests, _) = prune(|request, before| match request {
        "GET /system/df" => Some((200, json!({"BuildCache": [{"Size": 5, "Type": "regular"}]}))),
        "POST /build/prune" if times(before, request) < 2 => {
            Some((409, json!({"message": "already running"})))
        }
        _ => None,
    })
    .unwrap();
    assert_eq!(times(&requests, "POST /build/prune"), 3);
}

/// buildx 4067.
#[test]
fn a_volume_that_outlives_its_deletion_is_a_failure() {
    let error = prune(|request, _| {
        (request == "GET /system/df")
            .then(|| (200, json!({"Volumes": [{"Name": "leak", "Driver": "local"}]})))
    });
    assert!(format!("{:#}", error.unwrap_err()).contains("did not take effect"));
}

#[test]
fn a_daemon_that_is_too_old_is_refused() {
    let error = prune(|_, _| Some((200, json!({"ApiVersion": "1.30"})))).unwrap_err();
    assert!(error.to_string().contains("upgrade to Docker 20.10"));
}
