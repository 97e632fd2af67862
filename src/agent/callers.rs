//! Who called: the path to a construct, and the line behind a library's GPU work.

use super::{
    address_map::combine,
    sites::Place,
    thread::Thread,
    unwind::{self, Frame, Registers},
};
use crate::{
    journal::record::{self, construct},
    sys::{control::Switches, libraries::Owner},
};

const DEPTH: usize = 8;
/// How far the program may be above a packet.
const LIBRARY_DEPTH: usize = 96;

/// Return addresses, from the nearest outwards, and then zeros.
#[derive(Clone, Copy, Default)]
pub struct Path([u64; DEPTH]);

impl Path {
    /// It ends at the runtime, so that a parallel region's threads all have the same.
    #[inline]
    fn of(frames: impl Iterator<Item = Frame>) -> Self {
        let mut path = Self::default();
        path.0
            .iter_mut()
            .zip(frames.take_while(|frame| !frame.owner.is_plumbing()))
            .for_each(|(slot, frame)| *slot = frame.at + 1);
        path
    }

    #[inline]
    pub fn addresses(&self) -> &[u64] {
        &self.0[..self
            .0
            .iter()
            .position(|address| *address == 0)
            .unwrap_or(DEPTH)]
    }

    #[inline]
    pub fn hash(&self) -> u64 {
        combine(self.addresses())
    }
}

impl Thread {
    #[inline]
    fn frames(&mut self, from: Registers) -> impl Iterator<Item = Frame> + use<> {
        self.session.unwinder.walk(
            from,
            unwind::stack_reader(self.stack.get_or_insert_with(unwind::own_stack), from.stack),
        )
    }

    /// Of the function that has these registers.
    #[inline]
    pub fn callers(&mut self, from: Registers) -> Path {
        let session = self.session;
        let is_wanted =
            !session.gate.plan.switches.contains(Switches::NO_CALLERS) && session.gate.is_open();
        if !is_wanted {
            return Path::default();
        }
        let mut frames = self.frames(from);
        frames.next();
        Path::of(frames)
    }

    /// Of the program's call that has led, through a runtime or not, to the agent.
    pub fn place_of_call(&mut self, construct: u32) -> Option<Place> {
        let mut frames = self
            .frames(Registers::here())
            .take(LIBRARY_DEPTH)
            .skip_while(|frame| frame.owner.is_plumbing());
        let bare = Place::bare(frames.next()?.at + 1, construct);
        Some(Place {
            callers: Path::of(frames),
            name: self.kernel_name(),
            ..bare
        })
    }

    pub fn calling_site(&mut self, construct: u32) -> u32 {
        self.place_of_call(construct).map_or(0, |place| {
            self.session.sites.id(self.session, &place, |_| {})
        })
    }

    /// For runtimes whose data regions simply nest.
    pub fn pair_regions(&mut self, kind: u32, site: u32) {
        if kind == construct::ENTER_DATA {
            self.regions.push(site);
        } else if let Some(enter) = self.regions.pop() {
            self.session
                .define_once(&record::SitePair { enter, exit: site });
        }
    }

    /// The site of GPU work that is issued now: its construct's, else the program's call of the library that issues it.
    /// Zero for the program's own HIP or HSA.
    #[inline]
    pub fn issuing_site(&mut self) -> u32 {
        if self.context.site != 0 || self.context.role != record::role::UNKNOWN {
            self.context.site
        } else {
            self.library_site().unwrap_or(0)
        }
    }

    #[inline(never)]
    fn library_site(&mut self) -> Option<u32> {
        let mut frames = self.frames(Registers::here()).take(LIBRARY_DEPTH);
        let mut callee = frames
            .find(|frame| !frame.owner.is_plumbing())
            .filter(|frame| frame.owner != Owner::Program)?;
        // One of ROCm's libraries may be built on another, and the program may have libraries of its own.
        let caller = frames.find(|frame| {
            let is_caller = frame.owner == Owner::Program
                || (frame.owner == Owner::Library && frame.file != callee.file);
            if !is_caller && !frame.owner.is_plumbing() {
                callee = *frame;
            }
            is_caller
        })?;
        let (session, place) = (
            self.session,
            Place {
                callers: Path::of(frames),
                callee: callee.at,
                ..Place::bare(caller.at + 1, construct::LIBRARY)
            },
        );
        Some(session.sites.id(session, &place, |_| {}))
    }
}
