//! Dependencies point one way: in the order in which the architecture page lists the layers.

use std::fs;
use std::path::{Path, PathBuf};

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn each_layer_uses_only_earlier_ones() {
    let page = include_str!("../../docs/architecture.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| In `src/`")).skip(2);
    let layers: Vec<_> = table.map_while(|row| row.split('`').nth(1)).collect();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(layers.len() + ["lib.rs", "main.rs"].len(), fs::read_dir(&source).unwrap().count());

    for (index, layer) in layers.iter().enumerate() {
        for file in files(source.join(layer)) {
            let code = fs::read_to_string(&file).unwrap();
            for later in layers[index + 1..].iter().map(|name| name.trim_end_matches(".rs").trim_end_matches('/')) {
                assert!(!code.contains(&format!("crate::{later}")), "{} uses {later}", file.display());
            }
        }
    }
}
