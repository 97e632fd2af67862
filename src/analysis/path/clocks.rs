//! Clocks that run slower while time is shared, and stand still while it is hidden. An operation's cost is the
//! difference of two readings, however many others overlap it.

use super::Step;

#[derive(Default)]
struct Gpu {
    number: u32,
    visits: u64,
    kernels: u64,
    last_kernel_end: Option<u64>,
    /// Each visit's share of the time in which this GPU ran no kernel.
    exposed: f64,
    /// Each kernel's share of the time in which this GPU ran exactly one.
    alone: f64,
}

#[derive(Default)]
pub struct Clocks {
    now: u64,
    visits: u64,
    kernels: u64,
    /// Each kernel's share of the time.
    in_kernels: f64,
    gpus: Vec<Gpu>,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub time: u64,
    pub exposed: u64,
}

impl Clocks {
    #[inline]
    pub fn advance(&mut self, time: u64) {
        let passed = time.saturating_sub(self.now);
        self.now = self.now.max(time);
        if self.visits == 0 || passed == 0 {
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
                0 => gpu.exposed += share(self.visits),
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

    /// Returns whether the GPU had no visit.
    pub fn enter(&mut self, gpu: u32) -> bool {
        self.visits += 1;
        self.gpu(gpu).visits += 1;
        self.gpu(gpu).visits == 1
    }

    /// Returns whether the GPU has no visit left.
    pub fn leave(&mut self, gpu: u32) -> bool {
        self.visits -= 1;
        self.gpu(gpu).visits -= 1;
        self.gpu(gpu).visits == 0
    }

    /// As a kernel starts or ends.
    pub fn kernel(&mut self, gpu: u32, is_end: bool, step: Option<&mut Step>) {
        let (now, in_kernels) = (self.now, self.in_kernels as u64);
        let change = |count: u64| {
            if is_end {
                count.saturating_sub(1)
            } else {
                count + 1
            }
        };
        self.kernels = change(self.kernels);
        let gpu = self.gpu(gpu);
        if let Some(Step::Kernel(step)) = step {
            if is_end {
                (step.share_ns, step.alone_ns) = (
                    in_kernels - step.readings.0,
                    gpu.alone as u64 - step.readings.1,
                );
            } else {
                step.readings = (in_kernels, gpu.alone as u64);
                step.gap_ns = gpu
                    .last_kernel_end
                    .map(|end| if gpu.kernels == 0 { now - end } else { 0 });
            }
        }
        gpu.kernels = change(gpu.kernels);
        if is_end {
            gpu.last_kernel_end = Some(now);
        }
    }
}
