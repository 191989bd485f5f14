//! The layers depend on one another as the architecture page says.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

/// A row of the page's table.
struct Layer {
    path: &'static str,
    knows_nothing_of: Vec<&'static str>,
}

impl Layer {
    fn name(&self) -> &'static str {
        self.path.trim_end_matches(".rs").trim_end_matches('/')
    }

    /// Its files, each with its code but for unit tests.
    fn code(&self) -> impl Iterator<Item = (PathBuf, String)> {
        let paths = WalkDir::new(source().join(self.path)).into_iter().map(|entry| entry.unwrap().into_path());
        let is_test = |path: &Path| path.strip_prefix(source()).unwrap().to_str().unwrap().contains("tests");
        paths.filter(move |path| path.is_file() && !is_test(path)).map(|path| {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            (path, code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
        })
    }

    #[track_caller]
    fn never_uses(&self, pattern: &str) {
        let pattern = Regex::new(pattern).unwrap();
        for (path, code) in self.code() {
            assert_eq!(pattern.find(&code).map(|found| found.as_str()), None, "in {}", path.display());
        }
    }
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn layers() -> Vec<Layer> {
    let page = include_str!("../../docs/architecture.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| In `src/`")).skip(2);
    let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2);
    let layer = |row: &'static str| {
        Some(Layer { path: quoted(row).next()?, knows_nothing_of: quoted(row.split('|').nth(3)?).collect() })
    };
    table.map_while(layer).collect()
}

#[test]
fn each_layer_uses_only_earlier_ones_that_it_may_know_of() {
    let layers = layers();
    assert_eq!(layers.len() + ["lib.rs", "main.rs"].len(), fs::read_dir(source()).unwrap().count());
    for (index, layer) in layers.iter().enumerate() {
        let later = layers[index + 1..].iter().map(Layer::name);
        for other in later.chain(layer.knows_nothing_of.iter().copied()) {
            layer.never_uses(&format!(r"\bcrate::{other}\b"));
        }
        // Such an import would hide a layer's name from the patterns above.
        layer.never_uses(r"\bcrate::\{");
    }
}

#[test]
fn some_things_belong_to_one_layer() {
    let owners = [
        (r"\bclap\w*::", &["cli"][..]),
        (r"\b(Merger|Scheduler)::new\b", &["session"]),
        (r"\bdecode::protocol\b", &["decode", "internals"]),
        (r"\bunsafe\b", &["platform"]),
        (r"\bencoding_rs\b", &["base"]),
    ];
    for (pattern, owners) in owners {
        layers().iter().filter(|layer| !owners.contains(&layer.name())).for_each(|layer| layer.never_uses(pattern));
    }
}
