//! Clocks that run slower while time is shared, and stand still while it is hidden. An operation's cost is the
//! difference of two readings, however many others overlap it.

use super::costed::CostedKernel;

/// The sum of one sharer's parts of times that several have shared.
#[derive(Clone, Copy, Default)]
struct SharedTime {
    ns: u64,
    /// What rounding `ns` down has left, below one nanosecond.
    fraction: f64,
}

impl SharedTime {
    #[inline(always)]
    fn add(&mut self, ns: u64, sharers: u64) {
        if sharers == 1 {
            self.ns += ns;
        } else if sharers > 1 {
            self.fraction += (ns % sharers) as f64 / sharers as f64;
            self.ns += ns / sharers;
            if self.fraction >= 1.0 {
                self.fraction -= 1.0;
                self.ns += 1;
            }
        }
    }
}

#[derive(Default)]
struct Gpu {
    number: u32,
    invocations: u64,
    kernels: u64,
    last_kernel_end: Option<u64>,
    /// Each invocation's share of the time in which this GPU ran no kernel.
    exposed: SharedTime,
    /// Each kernel's share of the time in which this GPU ran exactly one.
    alone: SharedTime,
}

#[derive(Default)]
pub struct Clocks {
    now: u64,
    invocations: u64,
    kernels: u64,
    /// Each kernel's share of the time.
    in_kernels: SharedTime,
    gpus: Vec<Gpu>,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub time: u64,
    /// An invocation's share of the time so far in which its GPU ran no kernel.
    pub exposed: u64,
}

impl Clocks {
    #[inline(always)]
    pub fn advance(&mut self, time: u64) {
        if time > self.now {
            self.pass(time - self.now);
        }
    }

    #[inline]
    fn pass(&mut self, ns: u64) {
        self.now += ns;
        if self.invocations == 0 {
            return;
        }
        self.in_kernels.add(ns, self.kernels);
        for gpu in &mut self.gpus {
            match gpu.kernels {
                0 => gpu.exposed.add(ns, self.invocations),
                1 => gpu.alone.add(ns, self.kernels),
                _ => {}
            }
        }
    }

    #[inline(always)]
    fn gpu(&mut self, number: u32) -> &mut Gpu {
        let known = self.gpus.iter().position(|gpu| gpu.number == number);
        let index = known.unwrap_or_else(|| self.add_gpu(number));
        &mut self.gpus[index]
    }

    #[cold]
    fn add_gpu(&mut self, number: u32) -> usize {
        self.gpus.push(Gpu {
            number,
            ..Gpu::default()
        });
        self.gpus.len() - 1
    }

    #[inline(always)]
    pub fn read(&mut self, gpu: u32) -> Reading {
        Reading {
            time: self.now,
            exposed: self.gpu(gpu).exposed.ns,
        }
    }

    /// Returns whether the GPU had no invocation.
    pub fn enter(&mut self, gpu: u32) -> bool {
        self.invocations += 1;
        self.gpu(gpu).invocations += 1;
        self.gpu(gpu).invocations == 1
    }

    /// Returns whether the GPU has no invocation left.
    pub fn leave(&mut self, gpu: u32) -> bool {
        self.invocations -= 1;
        self.gpu(gpu).invocations -= 1;
        self.gpu(gpu).invocations == 0
    }

    pub fn start_kernel(&mut self, gpu: u32, kernel: Option<&mut CostedKernel>) {
        let Self {
            now, in_kernels, ..
        } = *self;
        self.kernels += 1;
        let gpu = self.gpu(gpu);
        if let Some(kernel) = kernel {
            kernel.share_at_start = in_kernels.ns;
            kernel.alone_at_start = gpu.alone.ns;
            kernel.gap_ns = gpu
                .last_kernel_end
                .map(|end| if gpu.kernels == 0 { now - end } else { 0 });
        }
        gpu.kernels += 1;
    }

    pub fn end_kernel(&mut self, gpu: u32, kernel: Option<&mut CostedKernel>) {
        let Self {
            now, in_kernels, ..
        } = *self;
        self.kernels = self.kernels.saturating_sub(1);
        let gpu = self.gpu(gpu);
        if let Some(kernel) = kernel {
            kernel.share_ns = in_kernels.ns - kernel.share_at_start;
            kernel.alone_ns = gpu.alone.ns - kernel.alone_at_start;
        }
        gpu.kernels = gpu.kernels.saturating_sub(1);
        gpu.last_kernel_end = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::SharedTime;

    #[test]
    fn parts_of_a_nanosecond_add_up() {
        let mut time = SharedTime::default();
        for (ns, sharers) in [(1 << 60, 1), (5, 0), (7, 4), (1, 2), (3, 4)] {
            time.add(ns, sharers);
        }
        assert_eq!(time.ns, (1 << 60) + 3);
    }
}
