//! What an OCI layout's index reaches. Ages say nothing here: BuildKit never rewrites a blob, so
//! the layers that every build uses are the oldest files.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::BTreeSet;

/// A real cache has a few manifests for each tag.
const MOST_MANIFESTS: usize = 10_000;

/// `sha256/ab12..`: a blob's path below `blobs`.
pub type Blob = String;

#[derive(Deserialize)]
struct Descriptor {
    #[serde(default, rename = "mediaType")]
    media_type: String,
    digest: String,
}

/// An index, a manifest list or an image manifest.
#[derive(Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    layers: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    subject: Option<Descriptor>,
}

/// One item of the index.
#[derive(Debug)]
pub struct Entry {
    pub reaches: BTreeSet<Blob>,
}

impl Descriptor {
    fn blob(&self) -> Result<Blob> {
        let plain = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        match self.digest.split_once(':') {
            Some((algorithm, hex)) if plain(algorithm) && plain(hex) => Ok(format!("{algorithm}/{hex}")),
            _ => bail!("{:.80?} is not a digest", self.digest),
        }
    }

    fn is_manifest(&self) -> bool {
        [".manifest.", ".index."].iter().any(|kind| self.media_type.contains(kind))
    }
}

/// The index's entries, in its order. Any manifest that cannot be read is an error.
pub fn entries(index: &str, read: impl Fn(&str) -> Result<String>) -> Result<Vec<Entry>> {
    let tops = serde_json::from_str::<Manifest>(index)?.manifests.context("it lists no manifests")?;
    let mut entries = Vec::new();
    let mut manifests = 0;
    for top in tops {
        let manifest = top.blob()?;
        let mut reaches = BTreeSet::from([manifest.clone()]);
        let mut pending = vec![manifest];
        while let Some(blob) = pending.pop() {
            manifests += 1;
            ensure!(manifests <= MOST_MANIFESTS, "it has more than {MOST_MANIFESTS} manifests");
            let parsed = read(&blob).and_then(|text| Ok(serde_json::from_str::<Manifest>(&text)?));
            let Manifest { manifests, layers, config, subject } =
                parsed.with_context(|| format!("cannot read its manifest {blob}"))?;
            ensure!(manifests.is_some() || layers.is_some() || config.is_some(), "{blob} is no manifest");
            for child in manifests.into_iter().chain(layers).flatten().chain(config).chain(subject) {
                if reaches.insert(child.blob()?) && child.is_manifest() {
                    pending.push(child.blob()?);
                }
            }
        }
        entries.push(Entry { reaches });
    }
    Ok(entries)
}

/// How many of `entries`, newest first, fit in `cap` together.
pub fn how_many_fit<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    size: impl Fn(&str) -> u64,
    cap: u64,
) -> usize {
    let mut counted = BTreeSet::new();
    let mut total = 0;
    let fits = |entry: &&'a Entry| {
        total +=
            entry.reaches.iter().filter(|blob| counted.insert(*blob)).map(|blob| size(blob)).sum::<u64>();
        total <= cap
    };
    entries.take_while(fits).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    fn list(children: &[(&str, &str)]) -> String {
        let child = |(kind, name): &(&str, &str)| json!({"mediaType": format!("oci.image.{kind}.v1"), "digest": format!("sha256:{name}")});
        json!({"manifests": children.iter().map(child).collect::<Vec<_>>()}).to_string()
    }

    #[test]
    fn follows_both_manifest_lists_and_image_manifests() {
        let read = |blob: &str| match blob {
            "sha256/list" => Ok(list(&[("layer", "a"), ("layer", "b"), ("index", "list")])),
            "sha256/image" => {
                Ok(json!({"config": {"digest": "sha256:c"}, "layers": [{"digest": "sha256:a"}]}).to_string())
            }
            _ => bail!("missing"),
        };
        let found = entries(&list(&[("index", "list"), ("manifest", "image")]), read).unwrap();
        let names = |entry: &Entry| crate::text::join(&entry.reaches, " ").replace("sha256/", "");
        assert_eq!(found.iter().map(names).collect::<Vec<_>>(), ["a b list", "a c image"]);
        assert_eq!([2, 3, 4, 5].map(|cap| how_many_fit(found.iter(), |_| 1, cap)), [0, 1, 1, 2]);
        for index in ["", "{}", &list(&[("index", "gone")]), &list(&[("index", "../../x")])] {
            assert!(entries(index, read).is_err(), "{index}");
        }
    }

    #[test]
    fn refuses_an_endless_chain_and_deep_nesting() {
        let next = |blob: &str| Ok(list(&[("index", &(blob[7..].parse::<u32>()? + 1).to_string())]));
        assert!(entries(&list(&[("index", "0")]), next).unwrap_err().to_string().contains("10000"));
        assert!(entries(&format!("{{\"x\":{}", "[".repeat(1 << 20)), next).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_index_names_a_file_outside_blobs(digest in "(sha256|\\.\\.|/|:|a|\\PC){0,6}", cut in 0..90usize) {
            let whole = json!({"manifests": [{"digest": digest}]}).to_string();
            for index in [whole.chars().take(cut).collect(), whole] {
                for entry in entries(&index, |_| Ok(list(&[]))).unwrap_or_default() {
                    prop_assert!(entry.reaches.iter().all(|blob| blob.split('/').count() == 2 && !blob.contains('.')));
                }
            }
        }
    }
}
