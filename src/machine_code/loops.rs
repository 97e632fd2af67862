//! Finds the loops of a function. A branch backwards does not show one, since compilers put cold code behind the rest.
//!
//! A loop is a set of instructions that can all reach each other. Without the edges into its entries, what is still such
//! a set is a loop inside it.

use petgraph::{Graph, algo::kosaraju_scc, graph::NodeIndex};
use rustc_hash::FxHashMap;

/// Deeper loops count as parts of those around them, which bounds the work on tangled code.
const DEEPEST: u32 = 12;

/// Where the code goes on after an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    /// To this address, or to the next instruction.
    Branch(u64),
    Jump(u64),
    End,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub address: u64,
    pub flow: Flow,
}

pub struct Loop {
    /// The outermost loops have 1.
    pub depth: u32,
    /// The indices of its steps, in order, with those of the loops inside it.
    pub members: Vec<usize>,
    /// The index of the last step that leads back to its start.
    pub closing: usize,
}

pub struct Loops {
    pub all: Vec<Loop>,
    /// For each step, an index into `all`.
    innermost: Vec<Option<usize>>,
}

/// The indices of the steps that may follow each.
fn successors(steps: &[Step]) -> Vec<Vec<usize>> {
    let index_of = |address: u64| {
        steps
            .binary_search_by_key(&address, |step| step.address)
            .ok()
    };
    let of_step = |(index, step): (usize, &Step)| {
        let next = Some(index + 1).filter(|next| *next < steps.len());
        let both = match step.flow {
            Flow::Next => [next, None],
            Flow::Branch(target) => [next, index_of(target)],
            Flow::Jump(target) => [None, index_of(target)],
            Flow::End => [None, None],
        };
        both.into_iter().flatten().collect()
    };
    steps.iter().enumerate().map(of_step).collect()
}

/// The sets of two steps or more, among `members`, that can all reach each other. Each is in order.
fn cycles(members: &[usize], successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut graph = Graph::<usize, ()>::new();
    let nodes: FxHashMap<usize, NodeIndex> = members
        .iter()
        .map(|&step| (step, graph.add_node(step)))
        .collect();
    for step in members {
        for next in successors[*step].iter().filter_map(|next| nodes.get(next)) {
            graph.add_edge(nodes[step], *next, ());
        }
    }
    let in_order = |component: Vec<NodeIndex>| {
        let mut steps: Vec<_> = component.into_iter().map(|node| graph[node]).collect();
        steps.sort_unstable();
        steps
    };
    let components = kosaraju_scc(&graph).into_iter();
    components
        .filter(|component| component.len() > 1)
        .map(in_order)
        .collect()
}

impl Loops {
    /// The steps are in order of their addresses.
    pub fn of(steps: &[Step]) -> Self {
        let mut successors = successors(steps);
        let mut predecessors = vec![Vec::new(); steps.len()];
        for (step, following) in successors.iter().enumerate() {
            following
                .iter()
                .for_each(|next| predecessors[*next].push(step));
        }
        let mut loops = Self {
            all: Vec::new(),
            innermost: vec![None; steps.len()],
        };
        let outermost = cycles(&Vec::from_iter(0..steps.len()), &successors);
        let mut pending: Vec<_> = outermost.into_iter().map(|members| (members, 1)).collect();
        while let Some((members, depth)) = pending.pop() {
            let is_member = |step: &usize| members.binary_search(step).is_ok();
            let is_entry = |step: &usize| *step == 0 || !predecessors[*step].iter().all(is_member);
            let mut entries: Vec<_> = members.iter().copied().filter(is_entry).collect();
            if entries.is_empty() {
                entries.push(members[0]);
            }
            let mut closing = members[0];
            for entry in entries {
                for &before in predecessors[entry]
                    .iter()
                    .filter(|before| is_member(before))
                {
                    successors[before].retain(|next| *next != entry);
                    closing = closing.max(before);
                }
            }
            if depth < DEEPEST {
                let inner = cycles(&members, &successors).into_iter();
                pending.extend(inner.map(|members| (members, depth + 1)));
            }
            for step in &members {
                loops.innermost[*step] = Some(loops.all.len());
            }
            loops.all.push(Loop {
                depth,
                members,
                closing,
            });
        }
        loops
    }

    /// The innermost loop around a step.
    pub fn around(&self, step: usize) -> Option<&Loop> {
        Some(&self.all[self.innermost[step]?])
    }
}

#[cfg(test)]
mod tests {
    use super::{
        Flow::{self, Branch, End, Jump, Next},
        Loops, Step,
    };

    fn depths(flows: &[Flow]) -> Vec<u32> {
        let steps: Vec<_> = (0..)
            .zip(flows)
            .map(|(address, &flow)| Step { address, flow })
            .collect();
        let loops = Loops::of(&steps);
        (0..steps.len())
            .map(|step| loops.around(step).map_or(0, |found| found.depth))
            .collect()
    }

    #[test]
    fn loops_nest_however_they_are_laid_out() {
        assert_eq!(
            depths(&[Next, Next, Next, Branch(2), Branch(1), End]),
            [0, 1, 2, 2, 1, 0]
        );
        // The outer loop's test stands before its body.
        assert_eq!(
            depths(&[Jump(2), Branch(6), Next, Next, Branch(3), Jump(1), End]),
            [0, 1, 1, 2, 2, 1, 0]
        );
    }

    #[test]
    fn cold_code_that_jumps_back_is_no_loop() {
        assert_eq!(depths(&[Branch(3), Next, End, Next, Jump(1)]), [0; 5]);
    }
}
