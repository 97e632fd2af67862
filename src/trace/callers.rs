//! Who called a site. Where one line serves many, as in an allocator, its true caller is the first frame in which its
//! paths differ.

use super::{Site, site::place_of};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use twox_hash::XxHash3_64;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// Where there is no line, as for a site.
    pub address: Option<String>,
    /// Of the line's text, where the source was readable.
    pub text_hash: Option<u64>,
}

impl Frame {
    pub fn place(&self) -> String {
        place_of(&self.file, self.line, &self.function, &self.address)
    }

    /// The instances of a template are in one place.
    fn position(&self) -> impl Ord {
        (&self.file, self.line, &self.address)
    }

    fn is_in_header(&self) -> bool {
        self.file.as_ref().is_some_and(|file| {
            [".h", ".hh", ".hpp", ".hxx"]
                .iter()
                .any(|ending| file.ends_with(ending))
        })
    }
}

/// For each site and path, the true caller, if its line has several.
pub fn true_callers<'a>(paths: &[(&Site, &'a [Frame])]) -> Vec<Option<&'a Frame>> {
    let mut lines = BTreeMap::<_, Vec<usize>>::new();
    for (index, (site, _)) in paths.iter().enumerate() {
        let function = site
            .function
            .as_deref()
            .filter(|_| site.file.is_none())
            .and_then(|name| name.split('<').next());
        lines
            .entry((
                &site.file,
                site.line,
                &site.address,
                function,
                site.construct,
            ))
            .or_default()
            .push(index);
    }
    let mut callers = vec![None; paths.len()];
    let mut groups = Vec::from_iter(lines.into_values());
    while let Some(members) = groups.pop() {
        let at = |depth: usize| {
            members
                .iter()
                .filter_map(move |member| paths[*member].1.get(depth))
        };
        let mut depths = (0..).map_while(|depth| Some((depth, at(depth).next()?)));
        let Some((depth, _)) = depths
            .find(|(depth, first)| at(*depth).any(|other| other.position() != first.position()))
        else {
            continue;
        };
        // A line of a header, such as a container's `resize`, may be one more wrapper.
        let mut inner = BTreeMap::<_, Vec<usize>>::new();
        for &member in &members {
            let caller = paths[member].1.get(depth);
            callers[member] = caller.or(callers[member]);
            if let Some(caller) = caller.filter(|caller| caller.is_in_header()) {
                inner.entry(caller.position()).or_default().push(member);
            }
        }
        groups.extend(inner.into_values());
    }
    // A line of Kokkos's own serves all, even where it has one caller.
    callers
        .iter_mut()
        .zip(paths)
        .filter(|(_, (site, _))| site.name.is_some())
        .for_each(|(caller, (_, path))| *caller = caller.or(path.first()));
    callers
}

/// The same for sites that have their paths.
pub fn true_callers_of(sites: &[Site]) -> Vec<Option<&Frame>> {
    true_callers(
        &sites
            .iter()
            .map(|site| (site, &site.callers[..]))
            .collect::<Vec<_>>(),
    )
}

impl Site {
    pub fn alone(&self) -> Self {
        Self {
            callers: Vec::new(),
            ..self.clone()
        }
    }

    /// As if the construct stood at its caller's line.
    pub fn at(&self, caller: Option<&Frame>) -> Self {
        let Some(Frame {
            file,
            line,
            function,
            address,
            text_hash,
        }) = caller.cloned()
        else {
            return self.alone();
        };
        let directive_hash = self
            .directive_hash
            .map(|hash| XxHash3_64::oneshot(&hash.to_le_bytes()));
        Self {
            file,
            line,
            column: None,
            function,
            address,
            directive_hash,
            body_hash: text_hash,
            through: Some(self.place()),
            name: None,
            ..self.alone()
        }
    }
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
