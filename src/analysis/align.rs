//! Tells which construct of one build is which of another.
//!
//! Lines and kernel symbols change with every edit and checkout, so they give only the order. Sites are paired by ever
//! weaker likeness. Where that leaves a choice, they stay unpaired.

use crate::{
    model::{Place, Site},
    symbols::kernel_name,
};
use std::collections::{BTreeMap, BTreeSet};

bitflags::bitflags! {
    /// What two sites must have in common, besides their kind of construct.
    #[derive(Clone, Copy)]
    struct Likeness: u8 {
        const FUNCTION = 1;
        const DIRECTIVE = 2;
        const VARIABLES = 4;
        const BODY = 8;
    }
}

const PASSES: [Likeness; 6] = [
    Likeness::all(),
    // The body was edited, then the directive, then the function's name.
    Likeness::all().difference(Likeness::BODY),
    Likeness::FUNCTION.union(Likeness::BODY),
    Likeness::all().difference(Likeness::FUNCTION),
    Likeness::FUNCTION.union(Likeness::VARIABLES),
    Likeness::FUNCTION,
];

/// The sites of one file in their order, each with its index among the places.
struct File<'a>(Vec<(&'a Site, usize)>);

/// For each of `places`, the index of its partner among `others`.
pub fn partners(places: &[&Place], others: &[&Place]) -> Vec<Option<usize>> {
    // Measurements of the same build have the same places, and need no guessing.
    if places == others {
        return (0..places.len()).map(Some).collect();
    }
    let name = |place: &Place| match place {
        Place::Site(_) => None,
        Place::Kernel(symbol) => Some(kernel_name::display_name(symbol)),
        Place::Outside => Some(String::new()),
    };
    let mut named: BTreeMap<_, _> = others
        .iter()
        .enumerate()
        .filter_map(|(index, place)| Some((name(place)?, index)))
        .collect();
    let mut partners: Vec<_> = places
        .iter()
        .map(|place| named.remove(&name(place)?))
        .collect();

    let knows_files = |places: &[&Place]| {
        places
            .iter()
            .filter_map(|place| place.site())
            .any(|site| site.file.is_some())
    };
    let has_files = knows_files(places) && knows_files(others);
    let ours = files(places, has_files);
    let theirs = files(others, has_files);
    for (ours, theirs) in same_files(&ours, &theirs) {
        for (index, other) in align(ours, theirs) {
            partners[index] = Some(other);
        }
    }
    partners
}

/// Groups the sites by their file's path. Where one side knows no files, all sites are in one group.
fn files<'a>(places: &[&'a Place], has_files: bool) -> BTreeMap<&'a str, File<'a>> {
    let mut files = BTreeMap::<_, File>::new();
    for (index, place) in places.iter().enumerate() {
        if let Some(site) = place.site() {
            let path = site
                .file
                .as_deref()
                .filter(|_| has_files)
                .unwrap_or_default();
            files
                .entry(path)
                .or_insert(File(Vec::new()))
                .0
                .push((site, index));
        }
    }
    let offset =
        |site: &Site| u64::from_str_radix(site.address.as_ref()?.rsplit_once("0x")?.1, 16).ok();
    for file in files.values_mut() {
        file.0
            .sort_by_key(|(site, _)| (&site.function, site.line, site.column, offset(site)));
    }
    files
}

/// Pairs the files whose paths end most alike, where each is the other's only such choice.
fn same_files<'a, 'b>(
    ours: &'b BTreeMap<&str, File<'a>>,
    theirs: &'b BTreeMap<&str, File<'a>>,
) -> Vec<(&'b File<'a>, &'b File<'a>)> {
    fn by_name<'c>(files: &BTreeMap<&'c str, File>) -> BTreeMap<Option<&'c str>, Vec<&'c str>> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for path in files.keys() {
            names
                .entry(path.rsplit('/').next())
                .or_default()
                .push(*path);
        }
        names
    }
    fn closest<'c>(
        path: &'c str,
        among: &BTreeMap<Option<&'c str>, Vec<&'c str>>,
    ) -> Option<&'c str> {
        let shared = |other: &str| {
            path.rsplit('/')
                .zip(other.rsplit('/'))
                .take_while(|(a, b)| a == b)
                .count()
        };
        let namesakes = among.get(&path.rsplit('/').next())?;
        let most = namesakes.iter().map(|other| shared(other)).max()?;
        let mut best = namesakes.iter().filter(|other| shared(other) == most);
        best.next().filter(|_| best.next().is_none()).copied()
    }
    let our_names = by_name(ours);
    let their_names = by_name(theirs);
    let mutual = ours.keys().filter_map(|path| {
        Some((
            *path,
            closest(path, &their_names).filter(|other| closest(other, &our_names) == Some(path))?,
        ))
    });
    let mut pairs: Vec<_> = mutual.collect();
    // A file that was renamed keeps its functions.
    let functions = |file: &File<'a>| {
        file.0
            .iter()
            .map(|(site, _)| site.function.as_deref())
            .collect::<BTreeSet<_>>()
    };
    let mut rest = BTreeMap::<_, [Vec<&str>; 2]>::new();
    for (side, files) in [ours, theirs].into_iter().enumerate() {
        let paired: BTreeSet<_> = pairs.iter().map(|pair| [pair.0, pair.1][side]).collect();
        let unpaired = files.iter().filter(|(path, _)| !paired.contains(**path));
        for (path, file) in unpaired {
            rest.entry(functions(file)).or_default()[side].push(path);
        }
    }
    pairs.extend(
        rest.values()
            .filter(|[ours, theirs]| ours.len() == 1 && theirs.len() == 1)
            .map(|[ours, theirs]| (ours[0], theirs[0])),
    );
    pairs
        .into_iter()
        .map(|(path, other)| (&ours[path], &theirs[other]))
        .collect()
}

/// A clause's bounds may change, and the variable is still the same.
fn names(site: &Site) -> BTreeSet<&str> {
    site.variables
        .iter()
        .filter_map(|variable| variable.split(['[', '(']).next())
        .collect()
}

fn share_variables(a: &Site, b: &Site) -> bool {
    let a = names(a);
    let b = names(b);
    2 * a.intersection(&b).count() >= a.len().min(b.len())
}

fn align(ours: &File, theirs: &File) -> Vec<(usize, usize)> {
    let files = [&ours.0, &theirs.0];
    let on_both = |tells: fn(&Site) -> bool| {
        files
            .iter()
            .all(|file| file.iter().any(|(site, _)| tells(site)))
    };
    let mut known = Likeness::FUNCTION;
    known.set(
        Likeness::DIRECTIVE,
        on_both(|site| site.directive_hash.is_some()),
    );
    known.set(Likeness::BODY, on_both(|site| site.body_hash.is_some()));
    known.set(
        Likeness::VARIABLES,
        on_both(|site| !site.variables.is_empty()),
    );

    // For each site of each side, the place of ours in its pair.
    let mut paired = files.map(|file| vec![None; file.len()]);
    let mut pairs = Vec::new();
    for (pass, likeness) in PASSES.into_iter().enumerate() {
        let is_last = pass + 1 == PASSES.len();
        let used = likeness & known;
        // Without the directives' text, this pass would act as a later one, before its turn.
        if pass > 0 && likeness.intersects(Likeness::BODY) && !known.contains(Likeness::BODY) {
            continue;
        }
        // First those that are alone of their like. Then those that are as many on each side, between the same neighbours.
        for by_neighbours in [false, true]
            .into_iter()
            .filter(|by_neighbours| *by_neighbours || !is_last)
        {
            let mut groups = BTreeMap::<_, [Vec<usize>; 2]>::new();
            for (side, file) in files.iter().enumerate() {
                let mut after = None;
                for (at, (site, _)) in file.iter().enumerate() {
                    let is_first = at == 0 || file[at - 1].0.function != site.function;
                    after = paired[side][at].or(after.filter(|_| !is_first));
                    let key = (
                        (site.construct, &site.name),
                        used.contains(Likeness::FUNCTION).then_some(&site.function),
                        used.contains(Likeness::DIRECTIVE)
                            .then_some(site.directive_hash),
                        used.contains(Likeness::VARIABLES).then(|| names(site)),
                        used.contains(Likeness::BODY).then_some(site.body_hash),
                        after.filter(|_| by_neighbours),
                    );
                    groups.entry(key).or_default()[side]
                        .extend(paired[side][at].is_none().then_some(at));
                }
            }
            for [ours, theirs] in groups.values().filter(|[ours, theirs]| {
                ours.len() == theirs.len() && (by_neighbours || ours.len() == 1)
            }) {
                let candidates = || ours.iter().copied().zip(theirs.iter().copied());
                if candidates()
                    .all(|(our, their)| share_variables(files[0][our].0, files[1][their].0))
                {
                    for (our, their) in candidates() {
                        paired[0][our] = Some(our);
                        paired[1][their] = Some(our);
                        pairs.push((files[0][our].1, files[1][their].1));
                    }
                }
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use twox_hash::XxHash3_64;

    /// Each is `file function directive body variables...`, on a line of its own. A `-` is not known.
    fn places(sites: &[&str]) -> Vec<Place> {
        let place = |(line, text): (u32, &&str)| {
            let words: Vec<_> = text.split(' ').collect();
            let known = |at: usize| Some(words[at]).filter(|word| *word != "-");
            let hash = |at| known(at).map(|word| XxHash3_64::oneshot(word.as_bytes()));
            let site = Site {
                file: known(0).map(String::from),
                directive_hash: hash(2),
                body_hash: hash(3),
                variables: words[4..].iter().map(|word| word.to_string()).collect(),
                ..Site::of_kernel(&format!(
                    "__omp_offloading_1_{:x}_{}_l{line}",
                    sites.as_ptr() as usize,
                    words[1]
                ))
                .unwrap()
            };
            Place::at(site)
        };
        (1..).zip(sites).map(place).collect()
    }

    /// For each new site, the index of its old one.
    #[track_caller]
    fn check(old: &[&str], new: &[&str], expected: &str) {
        let found = partners(&Vec::from_iter(&places(new)), &Vec::from_iter(&places(old)));
        assert_eq!(
            found
                .iter()
                .map(|at| at.map_or("-".into(), |at| at.to_string()))
                .collect::<String>(),
            expected
        );
    }

    #[test]
    fn another_folder_and_a_new_construct_in_between() {
        check(
            &["/a/s.c f d x u", "/a/s.c f d y u"],
            &["/b/c/s.c f d x u", "/b/c/s.c f d z u", "/b/c/s.c f d y u"],
            "0-1",
        );
        check(
            &["/a/x/s.c f d x", "/a/y/s.c f d x"],
            &["/b/y/s.c f d x", "/b/x/s.c f d x"],
            "10",
        );
    }

    #[test]
    fn one_edit_keeps_a_constructs_identity() {
        let old = ["s.c f d x u v", "s.c f e y w"];
        check(&old, &["s.c f d X u v", "s.c f E y w t"], "01");
        check(&old, &["s.c g e y w", "s.c g d x u v"], "10");
        check(&old, &["t.c f D X u[0:n] v", "t.c f E Y w t"], "01");
    }

    #[test]
    fn a_choice_or_a_stranger_stays_unpaired() {
        check(&["s.c f d x u", "s.c f d x u"], &["s.c f d x u"; 3], "---");
        check(
            &["s.c f d x u", "s.c f e y v", "s.c f d x u"],
            &["s.c f d x u", "s.c f e y v", "s.c f d x u", "s.c f d x u"],
            "01--",
        );
        check(&["s.c f d x u"], &["s.c f d y w"], "-");
    }

    #[test]
    fn without_the_source_functions_and_their_order_tell() {
        check(
            &["- f - -", "- f - -", "- g - -"],
            &["s.c g d x u", "s.c f d x u", "s.c f d y u"],
            "201",
        );
        check(
            &["- f - -", "- f - -", "- g - -"],
            &["- f - -", "- f - -", "- f - -", "- g - -"],
            "---2",
        );
    }
}
