//! A stack of work shared by threads that start only as the work appears.
//!
//! The workers block on the disk far more than they compute, which suits neither rayon's one
//! thread per CPU nor its spinning.

use std::{
    sync::{Condvar, Mutex},
    thread::{self, Scope},
};

/// Requests to keep in flight. A runner's disk is slow to answer and takes many at once.
pub const THREADS: usize = 64;

/// With this many tasks waiting, a worker runs a new task itself, so that a folder with a million subfolders
/// is never all in memory.
const MOST_WAITING: usize = 8192;
/// A worker nests such tasks only this deep, since a tree can be deeper than the stack allows.
const MOST_NESTED: usize = 32;

struct State<T> {
    /// Last in, first out: going deep first keeps few folders open.
    waiting: Vec<T>,
    threads: usize,
    idle: usize,
}

struct Shared<'work, T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    most_threads: usize,
    work: &'work (dyn Fn(T, &Queue<T>) + Sync),
}

/// How a task adds further tasks.
pub struct Queue<'a, T>(&'a dyn Fn(T));

impl<T> Queue<'_, T> {
    pub fn add(&self, task: T) {
        (self.0)(task);
    }
}

/// Returns when `tasks`, and all that they add, are done.
pub fn run<T: Send>(tasks: Vec<T>, most_threads: usize, work: impl Fn(T, &Queue<T>) + Sync) {
    let state = Mutex::new(State { waiting: tasks, threads: 1, idle: 0 });
    let shared = Shared { state, changed: Condvar::new(), most_threads, work: &work };
    thread::scope(|scope| shared.serve(scope));
}

impl<T: Send> Shared<'_, T> {
    fn serve<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        let mut state = self.state.lock().unwrap();
        loop {
            if let Some(task) = state.waiting.pop() {
                self.recruit(&mut state, scope);
                drop(state);
                self.perform(task, scope, 0);
                state = self.state.lock().unwrap();
                continue;
            }
            state.idle += 1;
            if state.idle < state.threads {
                state = self.changed.wait(state).unwrap();
            }
            if state.idle == state.threads && state.waiting.is_empty() {
                return self.changed.notify_all();
            }
            state.idle -= 1;
        }
    }

    fn perform<'scope>(&'scope self, task: T, scope: &'scope Scope<'scope, '_>, nested: usize) {
        let add = |task| {
            let mut state = self.state.lock().unwrap();
            if state.waiting.len() >= MOST_WAITING && nested < MOST_NESTED {
                drop(state);
                return self.perform(task, scope, nested + 1);
            }
            state.waiting.push(task);
            self.recruit(&mut state, scope);
        };
        (self.work)(task, &Queue(&add));
    }

    fn recruit<'scope>(&'scope self, state: &mut State<T>, scope: &'scope Scope<'scope, '_>) {
        if state.waiting.is_empty() {
        } else if state.idle > 0 {
            self.changed.notify_one();
        } else if state.threads < self.most_threads {
            // A container's process limit may refuse a thread; the others then do its share.
            let started = thread::Builder::new().spawn_scoped(scope, move || self.serve(scope));
            state.threads += usize::from(started.is_ok());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    #[test]
    fn every_task_runs_once() {
        for (threads, fan_out, depth, total) in [(1, 3, 4, 121), (8, 3, 7, 3280), (4, 20_000, 1, 20_001)] {
            let done = AtomicU32::new(0);
            super::run(vec![depth], threads, |depth, queue| {
                done.fetch_add(1, Relaxed);
                if depth > 0 {
                    for _ in 0..fan_out {
                        queue.add(depth - 1);
                    }
                }
            });
            assert_eq!(done.into_inner(), total);
        }
    }
}
