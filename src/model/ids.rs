//! Indices into the lists of one trace's catalogue.

macro_rules! ids {
    ($($id:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub usize);
    )*};
}

ids!(
    AgentId,
    CodeObjectId,
    CounterId,
    KernelId,
    SiteId,
    VariableId
);
