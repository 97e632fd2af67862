//! The packets of a queue, and those that the agent puts beside them.

use crate::sys::{
    aqlprofile::Packets,
    bindings::{
        HSA_AMD_PACKET_TYPE_BARRIER_VALUE, HSA_PACKET_HEADER_BARRIER,
        HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE, HSA_PACKET_TYPE_BARRIER_AND,
        HSA_PACKET_TYPE_KERNEL_DISPATCH, HSA_PACKET_TYPE_VENDOR_SPECIFIC,
        hsa_kernel_dispatch_packet_t, hsa_signal_t,
    },
    late_abi::{self, EXTENDED_DISPATCH_FORMAT},
};

/// Every kind of packet has its header and its completion signal where a dispatch has them.
pub type Packet = hsa_kernel_dispatch_packet_t;

/// A vendor's packet with this format runs a command buffer, and has a completion signal in the usual place.
const COMMAND_BUFFER_FORMAT: u32 = 1;

#[derive(PartialEq)]
pub enum PacketKind {
    Dispatch,
    /// A dispatch that counts clusters of workgroups.
    ExtendedDispatch,
    /// A barrier or a command buffer.
    OtherWithSignal,
    /// A vendor's packet whose layout is not known.
    Opaque,
}

impl PacketKind {
    #[inline]
    pub fn of(packet: &Packet) -> Self {
        match u32::from(packet.header & 0xff) {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => Self::Dispatch,
            HSA_PACKET_TYPE_VENDOR_SPECIFIC => match u32::from(packet.setup & 0xff) {
                EXTENDED_DISPATCH_FORMAT => Self::ExtendedDispatch,
                COMMAND_BUFFER_FORMAT | HSA_AMD_PACKET_TYPE_BARRIER_VALUE => Self::OtherWithSignal,
                _ => Self::Opaque,
            },
            _ => Self::OtherWithSignal,
        }
    }
}

/// How what goes to the GPU differs from the program's packet.
#[derive(Default)]
pub struct PacketChanges {
    /// This takes the place of the packet's own signal, which a barrier then carries.
    pub lent_signal: Option<hsa_signal_t>,
    /// The signal of a last barrier, which tells how far the GPU has come.
    pub witness: Option<hsa_signal_t>,
}

fn barrier(header_flags: u16, completion_signal: hsa_signal_t) -> Packet {
    Packet {
        header: HSA_PACKET_TYPE_BARRIER_AND as u16 | header_flags,
        completion_signal,
        ..Packet::default()
    }
}

/// The grid of a dispatch of either kind, in work-items.
#[inline]
pub fn grid_of(dispatch: &Packet) -> [u32; 3] {
    if PacketKind::of(dispatch) == PacketKind::ExtendedDispatch {
        late_abi::extended_grid(dispatch)
    } else {
        [
            dispatch.grid_size_x,
            dispatch.grid_size_y,
            dispatch.grid_size_z,
        ]
    }
}

#[inline]
pub fn workgroup_of(dispatch: &Packet) -> [u16; 3] {
    [
        dispatch.workgroup_size_x,
        dispatch.workgroup_size_y,
        dispatch.workgroup_size_z,
    ]
}

/// The signals that a counted kernel's packets complete.
pub struct CountingSignals {
    /// This takes the place of the kernel's own signal.
    pub kernel: hsa_signal_t,
    /// The counters' values are in the host's memory.
    pub values: hsa_signal_t,
}

/// How many packets [`counted`] makes of one.
pub const COUNTED_PACKETS: usize = 7;

/// A kernel between the packets that count it. Each waits for the one before. The program's signal comes last, so that
/// nothing that the program does next is counted too.
pub fn counted(
    kernel: &Packet,
    enable: Packet,
    counting: Packets,
    signals: CountingSignals,
) -> [Packet; COUNTED_PACKETS] {
    const WAITS: u16 = 1 << HSA_PACKET_HEADER_BARRIER;
    const RELEASES_TO_SYSTEM: u16 = 2 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;

    let command = |packet| Packet {
        header: HSA_PACKET_TYPE_VENDOR_SPECIFIC as u16 | WAITS,
        completion_signal: hsa_signal_t::default(),
        ..packet
    };
    [
        command(enable),
        command(counting.start),
        Packet {
            header: kernel.header | WAITS,
            completion_signal: signals.kernel,
            ..*kernel
        },
        command(counting.read),
        command(counting.stop),
        barrier(WAITS | RELEASES_TO_SYSTEM, signals.values),
        barrier(WAITS | RELEASES_TO_SYSTEM, kernel.completion_signal),
    ]
}

impl PacketChanges {
    pub fn adds_carrier(&self, packet: &Packet) -> bool {
        self.lent_signal.is_some() && packet.completion_signal.handle != 0
    }

    #[inline]
    pub fn apply(&self, packet: &Packet, write: impl FnOnce(&[Packet])) {
        if self.lent_signal.is_none() && self.witness.is_none() {
            return write(std::slice::from_ref(packet));
        }
        let mut packets = [*packet; 3];
        let mut count = 1;
        packets[0].completion_signal = self.lent_signal.unwrap_or(packet.completion_signal);
        if self.adds_carrier(packet) {
            let release_scope = packet.header & 3 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
            packets[count] = barrier(
                1 << HSA_PACKET_HEADER_BARRIER | release_scope,
                packet.completion_signal,
            );
            count += 1;
        }
        if let Some(witness) = self.witness {
            packets[count] = barrier(0, witness);
            count += 1;
        }
        write(&packets[..count]);
    }
}
