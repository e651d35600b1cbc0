//! Decides which packages go, so that every one that stays still has what it needs.

use super::database::{Need, Package};
use std::collections::{BTreeSet, HashMap};

/// Packages are named by their place in the database.
pub type Set = BTreeSet<usize>;

pub struct Choice {
    pub remove: Set,
    /// Each wanted package that stays, and the protected one that keeps it.
    pub spared: Vec<(usize, usize)>,
}

pub struct Graph {
    /// For each package and each of its needs, the installed packages that meet it.
    needs: Vec<Vec<Vec<usize>>>,
    /// For each package, all that it could be using: every alternative, and what it recommends or suggests.
    uses: Vec<Vec<usize>>,
    automatic: Vec<bool>,
}

impl Graph {
    pub fn of(packages: &[Package]) -> Self {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, package) in packages.iter().enumerate() {
            for name in package.provides.iter().chain([&package.name]) {
                by_name.entry(name).or_default().push(index);
            }
        }
        let named = |name: &str| by_name.get(name).into_iter().flatten().copied();
        let clause = |alternatives: &Vec<Need>| -> Vec<Vec<usize>> {
            let all: Vec<usize> = alternatives.iter().flat_map(|need| named(&need.name)).collect();
            // Versions are not compared, so where one matters each candidate counts as needed.
            if alternatives.iter().any(|need| need.versioned) {
                all.into_iter().map(|one| vec![one]).collect()
            } else {
                vec![all]
            }
        };
        let needs: Vec<Vec<Vec<usize>>> = packages
            .iter()
            .map(|package| package.needs.iter().flat_map(clause).filter(|met| !met.is_empty()).collect())
            .collect();
        let uses = packages.iter().zip(&needs).map(|(package, needs)| {
            needs.iter().flatten().copied().chain(package.likes.iter().flat_map(|name| named(name))).collect()
        });
        Self {
            uses: uses.collect(),
            needs,
            automatic: packages.iter().map(|package| package.automatic).collect(),
        }
    }

    /// The wanted packages with their dependents, and the dependencies that only they used.
    pub fn choose(&self, wanted: &Set, protected: &Set) -> Choice {
        let mut choice = Choice { remove: Set::new(), spared: Vec::new() };
        for &package in wanted {
            if choice.remove.contains(&package) {
                continue;
            }
            let mut trial = choice.remove.clone();
            trial.insert(package);
            self.add_dependents(&mut trial);
            match trial.intersection(protected).next() {
                Some(&keeper) => choice.spared.push((package, keeper)),
                None => choice.remove = trial,
            }
        }
        // A package that was already unused before this removal stays, and so does everything that it uses.
        let is_root = |package: &usize| !self.automatic[*package] || protected.contains(package);
        let before = self.reachable((0..self.needs.len()).filter(is_root), &Set::new());
        let roots = (0..self.needs.len()).filter(|package| is_root(package) || !before.contains(package));
        let after = self.reachable(roots, &choice.remove);
        choice.remove.extend(before.difference(&after));
        choice
    }

    fn add_dependents(&self, removed: &mut Set) {
        loop {
            let broken = |package: &usize| !removed.contains(package) && self.is_broken(*package, removed);
            let more: Vec<usize> = (0..self.needs.len()).filter(broken).collect();
            if more.is_empty() {
                return;
            }
            removed.extend(more);
        }
    }

    fn is_broken(&self, package: usize, removed: &Set) -> bool {
        self.needs[package].iter().any(|met_by| met_by.iter().all(|one| removed.contains(one)))
    }

    fn reachable(&self, roots: impl Iterator<Item = usize>, removed: &Set) -> Set {
        let mut seen = Set::new();
        let mut pending = roots.collect::<Vec<_>>();
        while let Some(package) = pending.pop() {
            if !removed.contains(&package) && seen.insert(package) {
                pending.extend(&self.uses[package]);
            }
        }
        seen
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    fn packages() -> impl Strategy<Value = Vec<Package>> {
        let need = (0..14usize, prop::bool::weighted(0.2))
            .prop_map(|(to, versioned)| Need { name: to.to_string(), versioned });
        vec((vec(vec(need, 1..3), 0..3), any::<bool>()), 12).prop_map(|all| {
            let package = |(index, (needs, automatic)): (usize, _)| Package {
                name: index.to_string(),
                needs,
                automatic,
                ..Package::default()
            };
            all.into_iter().enumerate().map(package).collect()
        })
    }

    #[test]
    fn dependents_go_along_and_so_does_what_only_they_needed() {
        // The name, whether it was installed automatically, and what it needs.
        let table = [
            ("wanted", false, "only shared chosen"),
            ("dependent", false, "wanted"),
            ("only", true, "deeper"),
            ("deeper", true, ""),
            ("shared", true, ""),
            ("chosen", false, ""),
            ("old-leftover", true, "shared"),
        ];
        let packages = table.map(|(name, automatic, needs)| Package {
            name: name.into(),
            automatic,
            needs: needs
                .split_whitespace()
                .map(|name| vec![Need { name: name.into(), versioned: false }])
                .collect(),
            ..Package::default()
        });
        let removed = |protected: &[usize]| {
            let choice = Graph::of(&packages).choose(&Set::from([0]), &protected.iter().copied().collect());
            crate::text::join(choice.remove.iter().map(|index| table[*index].0), " ")
        };
        assert_eq!(removed(&[]), "wanted dependent only deeper");
        assert_eq!(removed(&[3]), "wanted dependent only");
        assert_eq!(removed(&[1]), "");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn nothing_protected_goes_and_nothing_left_is_broken(
            packages in packages(),
            wanted in prop::collection::btree_set(0..12usize, 0..4),
            protected in prop::collection::btree_set(0..12usize, 0..3),
        ) {
            let graph = Graph::of(&packages);
            let choice = graph.choose(&wanted, &protected);
            prop_assert!(choice.remove.is_disjoint(&protected));
            for package in (0..12).filter(|package| !choice.remove.contains(package)) {
                prop_assert!(!graph.is_broken(package, &choice.remove));
                prop_assert!(!wanted.contains(&package) || choice.spared.iter().any(|(spared, _)| *spared == package));
            }
        }
    }
}
