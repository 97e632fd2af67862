//! Each column under the names that rocprofv3, rocprof 2 and rocprof 1 give it.

pub const START: &[&str] = &["starttimestamp", "beginns"];
pub const END: &[&str] = &["endtimestamp", "endns"];
pub const KERNEL: &[&str] = &["kernelname"];
pub const AGENT: &[&str] = &["agentid", "gpuid"];
pub const THREAD: &[&str] = &["threadid", "tid"];
pub const PROCESS: &[&str] = &["processid", "pid"];
pub const LDS: &[&str] = &["ldsblocksize", "groupsegmentsize", "ldsperworkgroup", "lds"];
pub const SCRATCH: &[&str] = &[
    "scratchsize",
    "privatesegmentsize",
    "scratchperworkitem",
    "scr",
];
pub const VGPR: &[&str] = &["vgprcount", "archvgpr", "vgpr"];
pub const GRID: [&[&str]; 3] = [
    &["gridsizex", "gridsize", "grd"],
    &["gridsizey"],
    &["gridsizez"],
];
pub const WORKGROUP: [&[&str]; 3] = [
    &["workgroupsizex", "workgroupsize", "wgr"],
    &["workgroupsizey"],
    &["workgroupsizez"],
];
pub const COPY_SIZE: &[&str] = &["size", "bytes"];
pub const DISPATCH: &[&str] = &["dispatchid", "index"];
pub const COUNTER_NAME: &[&str] = &["countername"];
pub const COUNTER_VALUE: &[&str] = &["countervalue"];
