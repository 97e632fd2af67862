//! Who called a site. Where one line serves many, as in an allocator, its true caller is the first frame in which its
//! paths differ.

use super::{Frame, Location, Site};
use std::collections::BTreeMap;

/// A site, and one chain of calls that led to it.
#[derive(Clone, Copy)]
pub struct SiteWithCallers<'a> {
    pub site: &'a Site,
    /// The nearest caller first.
    pub callers: &'a [Frame],
}

fn is_in_header(frame: &Frame) -> bool {
    let is_header = |file: &String| {
        [".h", ".hh", ".hpp", ".hxx"]
            .iter()
            .any(|ending| file.ends_with(ending))
    };
    frame.file.as_ref().is_some_and(is_header)
}

fn line_of(frame: &Frame) -> Location<'_> {
    frame.location().without_function()
}

/// The indices of the paths that end at each construct. The instances of a template are one construct.
fn group_by_construct(paths: &[SiteWithCallers]) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (index, SiteWithCallers { site, .. }) in paths.iter().enumerate() {
        let mut location = site.location();
        // Without a file, the function's name up to its template arguments tells lines apart.
        let function = location.function.filter(|_| site.file.is_none());
        location.function = function.and_then(|name| name.split('<').next());
        groups
            .entry((location, site.construct))
            .or_default()
            .push(index);
    }
    groups.into_values().collect()
}

/// How many callers the paths of a group have in common. `None` if they never differ.
fn first_differing_depth(paths: &[SiteWithCallers], group: &[usize]) -> Option<usize> {
    let mut depth = 0;
    loop {
        let mut lines = group
            .iter()
            .filter_map(|index| paths[*index].callers.get(depth))
            .map(line_of);
        let first = lines.next()?;
        if lines.any(|line| line != first) {
            return Some(depth);
        }
        depth += 1;
    }
}

/// The true caller of each path. That is `None` where the construct has only one caller.
pub fn true_callers<'a>(paths: &[SiteWithCallers<'a>]) -> Vec<Option<&'a Frame>> {
    let mut true_callers = vec![None; paths.len()];
    let mut groups = group_by_construct(paths);
    while let Some(group) = groups.pop() {
        let Some(depth) = first_differing_depth(paths, &group) else {
            continue;
        };
        // A line of a header, such as a container's `resize`, may be one more wrapper.
        let mut through_headers = BTreeMap::<_, Vec<usize>>::new();
        for index in group {
            let Some(caller) = paths[index].callers.get(depth) else {
                continue;
            };
            true_callers[index] = Some(caller);
            if is_in_header(caller) {
                through_headers
                    .entry(line_of(caller))
                    .or_default()
                    .push(index);
            }
        }
        groups.extend(through_headers.into_values());
    }
    // A line of Kokkos's own is a wrapper, even where it has one caller.
    for (caller, path) in true_callers.iter_mut().zip(paths) {
        if path.site.name.is_some() {
            *caller = caller.or(path.callers.first());
        }
    }
    true_callers
}

/// [`true_callers`], for the sites of a catalogue, which have their own callers.
pub fn true_callers_of(sites: &[Site]) -> Vec<Option<&Frame>> {
    let with_callers = |site| SiteWithCallers {
        site,
        callers: &site.callers,
    };
    true_callers(&sites.iter().map(with_callers).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_true_caller_is_where_a_lines_paths_first_differ() {
        let frame = |line: &u32| Frame {
            line: Some(*line),
            ..Frame::default()
        };
        let site = |(function, line, path): &(&str, u32, &[u32])| Site {
            file: Some("a.h".into()),
            line: Some(*line),
            function: Some(function.to_string()),
            callers: path.iter().map(frame).collect(),
            ..Site::default()
        };
        let sites: [(&str, u32, &[u32]); 6] = [
            ("f<A>", 1, &[7, 20, 90]),
            ("f<B>", 1, &[7, 21, 90]),
            ("f<B>", 1, &[7, 21, 91]),
            ("f<B>", 1, &[]),
            ("g", 2, &[30]),
            ("g", 2, &[30, 4]),
        ];
        let sites: Vec<_> = sites.iter().map(site).collect();
        let lines: Vec<_> = true_callers_of(&sites)
            .into_iter()
            .map(|caller| caller?.line)
            .collect();
        assert_eq!(lines, [Some(20), Some(21), Some(21), None, None, None]);
    }

    #[test]
    fn a_container_between_the_allocator_and_its_users_is_passed_through() {
        let frame = |(file, line): (&str, u32)| Frame {
            file: Some(file.into()),
            line: Some(line),
            ..Frame::default()
        };
        let sites = [
            [("vector.h", 9), ("a.cpp", 1), ("main.cpp", 1)],
            [("vector.h", 9), ("a.cpp", 1), ("main.cpp", 2)],
            [("vector.h", 9), ("b.cpp", 2), ("main.cpp", 3)],
            [("matrix.h", 7), ("c.cpp", 3), ("main.cpp", 4)],
        ]
        .map(|path| Site {
            callers: path.map(frame).into(),
            ..Site::default()
        });
        let found: Vec<_> = true_callers_of(&sites)
            .into_iter()
            .map(|caller| caller.unwrap().place())
            .collect();
        assert_eq!(found, ["a.cpp:1", "a.cpp:1", "b.cpp:2", "matrix.h:7"]);
    }
}
