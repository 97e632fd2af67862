//! Keeps a counted kernel alone on its GPU, since the counters are the whole GPU's.
//!
//! A launch that is to be counted waits for the kernels of other queues, and their launches then wait for it. They
//! wait in line, so that no queue starves. Kernels may depend on each other, so nobody waits for a kernel that was
//! submitted longer ago than the timeout.

use std::collections::{BTreeMap, VecDeque};

/// A kernel that has been submitted. `Work` tells when it has ended.
struct Running<Work> {
    submitted: u64,
    work: Work,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Wait,
    Go,
    /// The launch must go ahead uncounted. If `disturbs`, it may run beside the kernel that is being counted.
    TimedOut {
        disturbs: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Request {
    pub queue: u32,
    pub is_to_be_counted: bool,
}

#[derive(Clone, Copy)]
struct CountedKernel {
    queue: u32,
    submitted: u64,
}

pub struct Admission<Work> {
    timeout_ns: u64,
    /// The queues whose launches are waiting.
    line: VecDeque<u32>,
    counted: Option<CountedKernel>,
    /// By queue, the oldest first.
    uncounted: BTreeMap<u32, VecDeque<Running<Work>>>,
}

impl<Work> Admission<Work> {
    pub fn new(timeout_ns: u64) -> Self {
        Self {
            timeout_ns,
            line: VecDeque::new(),
            counted: None,
            uncounted: BTreeMap::new(),
        }
    }

    /// After [`Answer::Wait`], the queue keeps its place in the line, and must ask again.
    pub fn ask(
        &mut self,
        request: Request,
        now: u64,
        mut has_ended: impl FnMut(&Work) -> bool,
    ) -> Answer {
        let mut oldest_elsewhere = None::<u64>;
        self.uncounted.retain(|queue, kernels| {
            if *queue == request.queue || request.is_to_be_counted {
                while kernels
                    .front()
                    .is_some_and(|kernel| has_ended(&kernel.work))
                {
                    kernels.pop_front();
                }
            }
            if let Some(kernel) = kernels.front().filter(|_| *queue != request.queue) {
                oldest_elsewhere = Some(kernel.submitted.min(oldest_elsewhere.unwrap_or(u64::MAX)));
            }
            *queue == request.queue || !kernels.is_empty()
        });
        // A queue runs its own packets in order.
        let counted = self
            .counted
            .filter(|counted| request.is_to_be_counted || counted.queue != request.queue);
        let obstacle = counted
            .map(|counted| counted.submitted)
            .or(oldest_elsewhere.filter(|_| request.is_to_be_counted));
        let answer = match obstacle {
            _ if self
                .line
                .front()
                .is_some_and(|first| *first != request.queue) =>
            {
                Answer::Wait
            }
            None => Answer::Go,
            Some(submitted) if now < submitted.saturating_add(self.timeout_ns) => Answer::Wait,
            Some(_) => Answer::TimedOut {
                disturbs: counted.is_some_and(|counted| counted.queue != request.queue),
            },
        };
        if answer != Answer::Wait {
            self.line.pop_front();
        } else if !self.line.contains(&request.queue) {
            self.line.push_back(request.queue);
        }
        answer
    }

    pub fn add_uncounted(&mut self, queue: u32, submitted: u64, work: Work) {
        self.uncounted
            .entry(queue)
            .or_default()
            .push_back(Running { submitted, work });
    }

    pub fn begin_counted(&mut self, queue: u32, submitted: u64) {
        self.counted = Some(CountedKernel { queue, submitted });
    }

    pub fn end_counted(&mut self) {
        self.counted = None;
    }
}

#[cfg(test)]
mod tests {
    use super::{
        Admission,
        Answer::{self, Go, TimedOut, Wait},
        Request,
    };

    /// A kernel's work is the time at which it ends.
    fn ask(gpu: &mut Admission<u64>, queue: u32, is_to_be_counted: bool, now: u64) -> Answer {
        gpu.ask(
            Request {
                queue,
                is_to_be_counted,
            },
            now,
            |end| *end <= now,
        )
    }

    #[test]
    fn a_counted_kernel_waits_for_other_queues_and_they_then_wait_for_it() {
        let mut gpu = Admission::new(100);
        gpu.add_uncounted(1, 0, 10);
        gpu.add_uncounted(2, 0, 50);
        assert_eq!(ask(&mut gpu, 3, false, 1), Go);
        assert_eq!(ask(&mut gpu, 2, true, 2), Wait);
        assert_eq!(ask(&mut gpu, 1, false, 11), Wait);
        assert_eq!(ask(&mut gpu, 2, true, 12), Go);
        gpu.begin_counted(2, 12);
        assert_eq!(ask(&mut gpu, 1, false, 13), Wait);
        gpu.end_counted();
        // The queue that has just had its turn cannot pass the one that is waiting.
        assert_eq!(ask(&mut gpu, 2, true, 60), Wait);
        assert_eq!(ask(&mut gpu, 1, false, 61), Go);
        assert_eq!(ask(&mut gpu, 2, true, 62), Go);
    }

    #[test]
    fn nobody_waits_beyond_the_timeout() {
        let mut gpu = Admission::new(100);
        gpu.begin_counted(1, 0);
        assert_eq!(ask(&mut gpu, 1, false, 1), Go);
        assert_eq!(ask(&mut gpu, 2, false, 99), Wait);
        assert_eq!(ask(&mut gpu, 2, false, 100), TimedOut { disturbs: true });
        assert_eq!(ask(&mut gpu, 1, true, 101), TimedOut { disturbs: false });
        gpu.end_counted();
        gpu.add_uncounted(2, 110, u64::MAX);
        assert_eq!(ask(&mut gpu, 1, true, 209), Wait);
        assert_eq!(ask(&mut gpu, 1, true, 210), TimedOut { disturbs: false });
    }
}
