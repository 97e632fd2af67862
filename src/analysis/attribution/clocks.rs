//! Clocks that run slower while time is shared, and stand still while it is hidden. An operation's cost is the
//! difference of two readings, however many others overlap it.

use super::costed::CostedKernel;

#[derive(Default)]
struct Gpu {
    number: u32,
    invocations: u64,
    kernels: u64,
    last_kernel_end: Option<u64>,
    /// Each invocation's share of the time in which this GPU ran no kernel.
    exposed: f64,
    /// Each kernel's share of the time in which this GPU ran exactly one.
    alone: f64,
}

#[derive(Default)]
pub struct Clocks {
    now: u64,
    invocations: u64,
    kernels: u64,
    /// Each kernel's share of the time.
    in_kernels: f64,
    gpus: Vec<Gpu>,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub time: u64,
    /// An invocation's share of the time so far in which its GPU ran no kernel.
    pub exposed: u64,
}

impl Clocks {
    #[inline]
    pub fn advance(&mut self, time: u64) {
        let passed = time.saturating_sub(self.now);
        self.now = self.now.max(time);
        if self.invocations == 0 || passed == 0 {
            return;
        }
        let share = |among: u64| {
            if among > 1 {
                passed as f64 / among as f64
            } else {
                (passed * among) as f64
            }
        };
        let kernel_share = share(self.kernels);
        self.in_kernels += kernel_share;
        for gpu in &mut self.gpus {
            match gpu.kernels {
                0 => gpu.exposed += share(self.invocations),
                1 => gpu.alone += kernel_share,
                _ => {}
            }
        }
    }

    #[inline]
    fn gpu(&mut self, number: u32) -> &mut Gpu {
        let index = self
            .gpus
            .iter()
            .position(|gpu| gpu.number == number)
            .unwrap_or_else(|| {
                self.gpus.push(Gpu {
                    number,
                    ..Gpu::default()
                });
                self.gpus.len() - 1
            });
        &mut self.gpus[index]
    }

    #[inline]
    pub fn read(&mut self, gpu: u32) -> Reading {
        Reading {
            time: self.now,
            exposed: self.gpu(gpu).exposed as u64,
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
            kernel.share_at_start = in_kernels as u64;
            kernel.alone_at_start = gpu.alone as u64;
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
            kernel.share_ns = in_kernels as u64 - kernel.share_at_start;
            kernel.alone_ns = gpu.alone as u64 - kernel.alone_at_start;
        }
        gpu.kernels = gpu.kernels.saturating_sub(1);
        gpu.last_kernel_end = Some(now);
    }
}
