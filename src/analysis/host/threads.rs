//! Follows the threads of parallel regions through OMPT's host events.
//!
//! libomp tells that a worker's last barrier and its task have ended only when the next region begins, so both are cut off at
//! the end of their region.

use crate::{
    analysis::{fold::Merge, union::Union},
    model::{Catalogue, Domain, Event, Origin, Site, SiteId},
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::Range};

/// A team has no more threads than this, in any file that is not damaged.
const MOST_THREADS: u64 = 1 << 14;

/// The times of the thread that has one number in a region's team.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ThreadTimes {
    pub work_ns: u64,
    pub barrier_ns: u64,
    pub lock_ns: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RegionCosts {
    pub calls: u64,
    pub ns: u64,
    /// The time in which every GPU was idle, in the calls that neither gave a GPU work nor called MPI.
    pub gpu_idle_ns: u64,
    /// How much longer than the mean the busiest thread of each call worked.
    pub imbalance_ns: u64,
    pub threads: Vec<ThreadTimes>,
}

/// The costs of one place that takes a lock or enters a critical section.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LockCosts {
    pub count: u64,
    pub wait_ns: u64,
    /// The most threads that took the lock in one process.
    pub threads: u64,
}

fn add(sum: &mut u64, ns: u64) {
    *sum = sum.saturating_add(ns);
}

impl Merge for RegionCosts {
    fn merge(&mut self, other: Self) {
        add(&mut self.calls, other.calls);
        add(&mut self.ns, other.ns);
        add(&mut self.gpu_idle_ns, other.gpu_idle_ns);
        add(&mut self.imbalance_ns, other.imbalance_ns);
        let team_size = self.threads.len().max(other.threads.len());
        self.threads.resize(team_size, ThreadTimes::default());
        for (sum, times) in self.threads.iter_mut().zip(other.threads) {
            add(&mut sum.work_ns, times.work_ns);
            add(&mut sum.barrier_ns, times.barrier_ns);
            add(&mut sum.lock_ns, times.lock_ns);
        }
    }
}

impl RegionCosts {
    /// One part of the threads' times, added up over the team.
    pub fn total(&self, part: impl Fn(&ThreadTimes) -> u64) -> u64 {
        self.threads.iter().map(part).fold(0, u64::saturating_add)
    }
}

impl Merge for LockCosts {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.threads = self.threads.max(other.threads);
        add(&mut self.wait_ns, other.wait_ns);
    }
}

/// One thread in one call of a region.
#[derive(Default)]
struct Member {
    index: usize,
    start: u64,
    /// The time in the barriers before the last.
    barrier_ns: u64,
    last_barrier: Range<u64>,
    /// The time in tasks that the thread ran while it stood in a barrier.
    tasks_ns: u64,
    task_since: Option<u64>,
    lock_ns: u64,
}

/// One call of a region.
struct Team {
    site: SiteId,
    /// The thread that began the region.
    thread: u32,
    start: u64,
    busy_before: u64,
    /// Whether a member gave a GPU work or called MPI.
    drives_others: bool,
    members: FxHashMap<u32, Member>,
}

#[derive(Default)]
pub struct Threads {
    /// The open regions, with the latest last.
    teams: Vec<Team>,
    regions: FxHashMap<SiteId, RegionCosts>,
    /// By thread, the lock that it has asked for: where, and since when.
    asking: FxHashMap<u32, (Origin, u64)>,
    locks: FxHashMap<(SiteId, u32), LockCosts>,
}

impl Threads {
    pub fn is_in_region(&self, thread: u32, time: u64) -> bool {
        self.teams.iter().any(|team| {
            team.members
                .get(&thread)
                .is_some_and(|member| member.start <= time)
        })
    }

    fn member(&mut self, thread: u32) -> Option<&mut Member> {
        self.teams
            .iter_mut()
            .rev()
            .find_map(|team| team.members.get_mut(&thread))
    }

    fn end(&mut self, event: &Event, busy: &Union) {
        let Some(team) = self
            .teams
            .iter()
            .rposition(|team| team.thread == event.thread)
            .map(|at| self.teams.remove(at))
        else {
            return;
        };
        let end = event.time;
        let ns = event.time.saturating_sub(team.start);
        let mut call = RegionCosts {
            calls: 1,
            ns,
            ..RegionCosts::default()
        };
        call.threads.resize(
            team.members
                .values()
                .map(|member| member.index + 1)
                .max()
                .unwrap_or(0),
            ThreadTimes::default(),
        );
        for member in team.members.values() {
            let last = member
                .last_barrier
                .end
                .min(end)
                .saturating_sub(member.last_barrier.start);
            let barrier_ns = member
                .barrier_ns
                .saturating_add(last)
                .saturating_sub(member.tasks_ns);
            let work_ns = end
                .saturating_sub(member.start)
                .saturating_sub(barrier_ns)
                .saturating_sub(member.lock_ns);
            call.threads[member.index] = ThreadTimes {
                work_ns,
                barrier_ns,
                lock_ns: member.lock_ns,
            };
        }
        let occupied = |share: &ThreadTimes| share.work_ns.saturating_add(share.lock_ns);
        call.imbalance_ns = call.threads.iter().map(occupied).max().unwrap_or(0)
            - call.total(occupied) / call.threads.len().max(1) as u64;
        call.gpu_idle_ns = if team.drives_others {
            0
        } else {
            ns.saturating_sub(busy.total_before(end).saturating_sub(team.busy_before))
        };
        self.regions.entry(team.site).or_default().merge(call);
    }

    pub fn event(&mut self, event: &Event, busy: &Union) {
        let Event {
            time,
            thread,
            origin,
            ..
        } = *event;
        if event.is_offload_work() || event.domain() == Domain::Mpi {
            for team in &mut self.teams {
                team.drives_others |= team.members.contains_key(&thread);
            }
            return;
        }
        let Some(label) = event.label() else {
            return;
        };
        match (&*label.name, origin) {
            ("omp_parallel_begin", Origin::Site(site)) => {
                self.teams.push(Team {
                    site,
                    thread,
                    start: time,
                    busy_before: busy.total_before(time),
                    drives_others: false,
                    members: FxHashMap::default(),
                });
            }
            ("omp_parallel_end", Origin::Site(_)) => self.end(event, busy),
            ("omp_implicit_task", Origin::Site(site)) => {
                let index = label.number("index").unwrap_or(0).min(MOST_THREADS) as usize;
                // Nested regions may run one line several times at once.
                let has_room = |team: &&mut Team| {
                    team.site == site
                        && if index == 0 {
                            team.thread == thread
                        } else {
                            team.members.values().all(|member| member.index != index)
                        }
                };
                if let Some(team) = self.teams.iter_mut().rev().find(has_room) {
                    team.members.insert(
                        thread,
                        Member {
                            index,
                            start: time,
                            ..Member::default()
                        },
                    );
                }
            }
            ("omp_sync_region_wait", _)
                if label
                    .text("kind")
                    .is_some_and(|kind| kind.starts_with("barrier")) =>
            {
                let Some(member) = self.member(thread) else {
                    return;
                };
                let earlier = std::mem::replace(&mut member.last_barrier, time..event.end());
                add(&mut member.barrier_ns, earlier.end - earlier.start);
            }
            ("omp_task_schedule", _) => {
                let Some(member) = self
                    .member(thread)
                    .filter(|member| member.last_barrier.end >= time)
                else {
                    return;
                };
                add(
                    &mut member.tasks_ns,
                    member
                        .task_since
                        .map_or(0, |since| time.saturating_sub(since)),
                );
                member.task_since = (label.number("next_task") != Some(0)).then_some(time);
            }
            ("omp_mutex_acquire", _) => _ = self.asking.insert(thread, (origin, time)),
            ("omp_mutex_acquired", _) => {
                let Some((Origin::Site(site), since)) = self.asking.remove(&thread) else {
                    return;
                };
                let wait_ns = time.saturating_sub(since);
                self.locks
                    .entry((site, thread))
                    .or_default()
                    .merge(LockCosts {
                        count: 1,
                        wait_ns,
                        threads: 1,
                    });
                if let Some(member) = self.member(thread) {
                    add(&mut member.lock_ns, wait_ns);
                }
            }
            _ => {}
        }
    }

    pub fn finish(
        self,
        catalogue: &Catalogue,
    ) -> (BTreeMap<Site, RegionCosts>, BTreeMap<Site, LockCosts>) {
        let mut regions = BTreeMap::<Site, RegionCosts>::new();
        let mut locks = BTreeMap::<Site, LockCosts>::new();
        for (site, region) in self.regions {
            regions
                .entry(catalogue[site].without_callers())
                .or_default()
                .merge(region);
        }
        for ((site, _), lock) in self.locks {
            let sum = locks.entry(catalogue[site].without_callers()).or_default();
            sum.merge(LockCosts {
                threads: sum.threads + 1,
                ..lock
            });
        }
        (regions, locks)
    }
}
