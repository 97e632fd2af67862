//! What keeps one process's copies from being proved needless, under names that are the same in every process.

use super::{evidence::Evidence, observer::Callers, variable_costs::Waste};
use crate::{
    analysis::proof::{ItemKey, Obstacle, Obstacles, shows_everything},
    model::{Construct, Site, without_subscripts},
};

pub fn item_key(construct: &Site, item: Option<u16>) -> ItemKey {
    let directive = construct
        .file
        .is_some()
        .then(|| construct.location().label());
    let name = item.and_then(|item| construct.variables.get(usize::from(item)));
    ItemKey {
        variable: name
            .filter(|_| directive.is_some())
            .map(|name| without_subscripts(name)),
        directive,
    }
}

pub fn of_process(evidence: &Evidence) -> Obstacles {
    let Evidence {
        catalogue,
        observer,
        ..
    } = evidence;
    let of_senders = observer.mappings.costs.obstacles.iter();
    let mut obstacles = Obstacles {
        found: of_senders
            .map(|(sender, obstacle)| {
                (
                    item_key(&catalogue[sender.construct], sender.item),
                    *obstacle,
                )
            })
            .collect(),
        processes: usize::from(
            shows_everything(&catalogue.process) && observer.without_kernel.is_empty(),
        ),
    };
    // An update maps nothing, and a concurrent reader of what it writes would be a data race already.
    for variable in evidence
        .variables()
        .filter(|variable| variable.construct.construct != Construct::Update)
    {
        let is_concurrent =
            observer.callers.get(&variable.subject.gpu) == Some(&Callers::Concurrent);
        if is_concurrent
            && variable
                .account
                .sum(&[Waste::Overwritten, Waste::Unread])
                .count
                > 0
        {
            let item = variable.account.clause().map(|clause| clause.item);
            obstacles
                .found
                .insert((item_key(variable.construct, item), Obstacle::Concurrent));
        }
    }
    obstacles
}
