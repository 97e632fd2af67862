//! A site as a summary keeps it. A summary names each site several times, and a job's ranks all name the same ones.

use super::Site;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use std::{borrow::Borrow, cell::RefCell, ops::Deref, sync::Arc};

/// A format that has names for its fields stores this as a [`Site`]. The cache of a summary stores it as one string of
/// bytes, which a thread decodes only the first time that it meets them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SharedSite(Arc<Site>);

thread_local! {
    static DECODED_SITES: RefCell<FxHashMap<Box<[u8]>, SharedSite>> = RefCell::default();
}

impl SharedSite {
    pub fn to_site(&self) -> Site {
        Site::clone(self)
    }

    fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        DECODED_SITES.with_borrow_mut(|decoded| {
            if let Some(site) = decoded.get(bytes) {
                return Ok(site.clone());
            }
            let site = Self::from(postcard::from_bytes::<Site>(bytes)?);
            decoded.insert(bytes.into(), site.clone());
            Ok(site)
        })
    }
}

impl Serialize for SharedSite {
    fn serialize<Out: Serializer>(&self, out: Out) -> Result<Out::Ok, Out::Error> {
        if out.is_human_readable() {
            return Site::serialize(self, out);
        }
        let bytes = postcard::to_allocvec::<Site>(self).map_err(ser::Error::custom)?;
        out.serialize_bytes(&bytes)
    }
}

impl<'a> Deserialize<'a> for SharedSite {
    fn deserialize<Input: Deserializer<'a>>(input: Input) -> Result<Self, Input::Error> {
        if input.is_human_readable() {
            return Site::deserialize(input).map(Self::from);
        }
        Self::decode(<&[u8]>::deserialize(input)?).map_err(de::Error::custom)
    }
}

impl From<Site> for SharedSite {
    fn from(site: Site) -> Self {
        Self(Arc::new(site))
    }
}

impl Deref for SharedSite {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.0
    }
}

impl Borrow<Site> for SharedSite {
    fn borrow(&self) -> &Site {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site_at(line: u32) -> Site {
        Site {
            file: Some("solver.c".into()),
            line: Some(line),
            ..Site::default()
        }
    }

    #[test]
    fn equal_sites_of_two_caches_are_decoded_into_one() {
        let through_cache = |line| {
            let cache = postcard::to_allocvec(&SharedSite::from(site_at(line))).unwrap();
            postcard::from_bytes::<SharedSite>(&cache).unwrap()
        };
        let [first, other, again] = [7, 8, 7].map(through_cache);
        assert_eq!(*first, site_at(7));
        assert_eq!(*other, site_at(8));
        assert!(Arc::ptr_eq(&first.0, &again.0));
    }

    #[test]
    fn a_format_with_names_has_the_plain_site() {
        let plain = serde_json::to_string(&site_at(7)).unwrap();
        let shared: SharedSite = serde_json::from_str(&plain).unwrap();
        assert_eq!(*shared, site_at(7));
        assert_eq!(serde_json::to_string(&shared).unwrap(), plain);
    }
}
