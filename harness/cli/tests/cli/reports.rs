//! `bench report`: the files that it writes and replaces, and that the committed ones are current.

use std::collections::BTreeMap;
use std::path::Path;

use overtake_measure::record::Record;

use crate::forged::{run, text};
use crate::sandbox::{Ran, Sandbox};
use crate::support::{Tested, assert_says, repository};

const BATCHES: [u64; 4] = [1, 16, 32, 256];

/// Every file under a folder, by its path from there.
fn files(folder: &Path) -> Tested<BTreeMap<String, Vec<u8>>> {
    let mut all = BTreeMap::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.path().is_dir() {
            all.extend(files(&entry.path())?.into_iter().map(|(k, v)| (format!("{name}/{k}"), v)));
        } else {
            all.insert(name, std::fs::read(entry.path())?);
        }
    }
    Ok(all)
}

/// Only the records that the report names are read, so a new run under results/ changes nothing here.
#[test]
fn the_committed_report_is_what_its_records_give() -> Tested {
    let sandbox = Sandbox::new()?;
    let home = repository();
    let manifest = std::fs::read(home.join("reports/manifest.json"))?;
    let manifest: serde_json::Value = serde_json::from_slice(&manifest)?;
    let records =
        manifest["records"].as_array().ok_or("no records")?.iter().filter_map(|r| r.as_str());
    for file in records.chain(["README.md"]) {
        sandbox.write(file, std::fs::read(home.join(file)).map_err(|e| format!("{file}: {e}"))?)?;
    }
    assert_says(&sandbox.bench("report")?.exits(0).stdout, "reports/index.html, README.md");
    let made = files(&sandbox.path().join("reports"))?.into_iter();
    // PNGs are not committed. Each is the twin of an SVG that a page uses.
    let (pngs, made): (BTreeMap<_, _>, BTreeMap<_, _>) =
        made.partition(|(name, _)| name.ends_with(".png"));
    let pages = made.iter().filter(|(name, _)| name.ends_with(".html"));
    let pages: String = pages.map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect();
    for stem in made.keys().filter_map(|name| name.strip_suffix(".svg")) {
        assert!(pages.contains(&format!("{stem}.svg\"")), "no page shows {stem}");
        assert!(stem.ends_with(".phone") || pngs[&format!("{stem}.png")].starts_with(b"\x89PNG"));
    }
    let made = made.into_iter().map(|(name, bytes)| (format!("reports/{name}"), bytes));
    for (name, bytes) in made.chain([("README.md".into(), sandbox.read("README.md")?.into_bytes())])
    {
        let same = std::fs::read(home.join(&name)).is_ok_and(|committed| committed == bytes);
        assert!(same, "{name} differs from its records; run `make report`");
    }
    Ok(())
}

#[test]
#[ignore = "`make test-site` installs Chromium and Playwright"]
fn the_site_works_in_a_browser() -> Tested {
    let sandbox = Sandbox::new()?;
    let name = "=a|b, \"c\" <img src=x onerror=alert(1)>";
    sandbox.store("a", &run(1, &BATCHES, 6)?)?;
    sandbox.store("b", &run(2, &BATCHES, 6)?)?;
    let other = text(&run(1, &BATCHES, 6)?)?.replace("\"box\"", "\"shelf\"");
    sandbox
        .write("results/c.jsonl", other.replace("\"Test Card\"", &serde_json::to_string(name)?))?;
    sandbox.bench("report")?.exits(0);
    let mut browse = sandbox.command(&std::env::var("OVERTAKE_PYTHON")?, "-B");
    browse.arg(repository().join("harness/cli/tests/support/browse.py")).args(["reports", name]);
    Ran::of(&mut browse)?.exits(0);
    Ok(())
}

/// Its manifest is one of the first release, cut down to a few files.
#[test]
fn an_earlier_report_is_replaced_whole_even_after_a_merge_conflict() -> Tested {
    let manifest = include_str!("../fixtures/report-v1.json");
    let conflicted = manifest.replace(
        "    \"cards/gone.md\",\n",
        "<<<<<<< HEAD\n    \"cards/gone.md\",\n=======\n    \"cards/theirs.md\",\n>>>>>>> other\n",
    );
    let sandbox = Sandbox::new()?;
    sandbox.store("a", &run(1, &BATCHES, 6)?)?;
    sandbox.write("reports/cards/mine.md", "mine")?;
    sandbox.bench("--dir . report")?.exits(0);
    let expected = files(&sandbox.path().join("reports"))?;
    for earlier in [manifest, &conflicted] {
        std::fs::remove_dir_all(sandbox.path().join("reports"))?;
        let names =
            earlier.lines().filter_map(|line| line.strip_prefix("    \"")?.split('"').next());
        for name in names.filter(|name| !name.starts_with("results/")) {
            sandbox.write(&format!("reports/{name}"), "stale")?;
        }
        sandbox.write("reports/manifest.json", earlier)?;
        sandbox.write("reports/cards/mine.md", "mine")?;
        sandbox.write("reports/site.css", "mine")?;
        sandbox.bench("report")?.refuses(&["site.css is there"]);
        std::fs::remove_file(sandbox.path().join("reports/site.css"))?;
        sandbox.bench("report")?.exits(0);
        assert!(files(&sandbox.path().join("reports"))? == expected);
    }
    sandbox.write("reports/manifest.json", &manifest[..40])?;
    sandbox.bench("report")?.refuses(&["manifest.json is not a report's manifest (EOF"]);
    Ok(())
}

#[test]
fn a_damaged_or_newer_record_is_named_while_the_rest_render() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.bench("report")?.refuses(&["has no record"]);
    let good = text(&run(1, &BATCHES, 6)?)?;
    sandbox.write("results/box/good.jsonl", &good)?;
    sandbox.write("results/box/._good.jsonl", "\0\u{5}")?;
    sandbox.bench("report")?.exits(0);
    let before = files(&sandbox.path().join("reports"))?;
    std::fs::remove_dir_all(sandbox.path().join("reports"))?;
    sandbox.write("results/box/damaged.jsonl", good.replacen("\"round\":1", "\"round\":", 1))?;
    sandbox.write("results/box/newer.jsonl", good.replacen("\"version\":1", "\"version\":2", 1))?;
    let ran = sandbox.bench("report")?.exits(2);
    assert_says(&ran.stderr, "damaged.jsonl: line 9 is damaged");
    assert_says(&ran.stderr, "newer.jsonl: it is overtake-run version 2");
    assert!(files(&sandbox.path().join("reports"))? == before);
    Ok(())
}

#[test]
fn a_record_cut_anywhere_still_renders() -> Tested {
    let whole = run(1, &[1, 64], 2)?;
    for kept in 0..whole.entries.len() {
        let record = Record { entries: whole.entries[..kept].to_vec(), ..whole.clone() };
        let result_table = overtake_measure::analysis::Summary::new(&record).into();
        let sandbox = Sandbox::new()?;
        overtake_report::Report::new(&[result_table])?.write(sandbox.path())?;
        assert!(!sandbox.read("reports/README.md")?.contains("overtake.svg"));
    }
    Ok(())
}

#[test]
fn only_what_a_report_wrote_is_ever_replaced() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.store("a", &run(1, &BATCHES, 6)?)?;
    sandbox.write("reports/index.html", "mine")?;
    sandbox.bench("report")?.refuses(&["index.html is there"]);
    std::fs::rename(
        sandbox.path().join("reports/index.html"),
        sandbox.path().join("reports/mine"),
    )?;
    sandbox.write("README.md", "top\r\n<!-- overtake:headline -->\r\nrest")?;
    sandbox.bench("report")?.refuses(&["add a line <!-- overtake:end -->"]);
    sandbox.write(
        "README.md",
        "top\r\n<!-- overtake:headline -->\r\nstale\r\n<!-- overtake:end -->\r\nrest",
    )?;
    sandbox.bench("report")?.exits(0);
    let readme = sandbox.read("README.md")?;
    assert!(readme.starts_with("top\r\n") && readme.ends_with("\r\n<!-- overtake:end -->\r\nrest"));
    assert!(!readme.contains("stale") && readme.contains("(reports/plots/box-overtake.svg)"));

    let mut moved = run(1, &BATCHES, 6)?;
    moved.header.machine = "shelf".to_owned();
    sandbox.store("a", &moved)?;
    let manifest = sandbox.read("reports/manifest.json")?;
    sandbox.write(
        "reports/manifest.json",
        manifest.replace("\"index.html\"", "\"index.html\", \"../README.md\""),
    )?;
    sandbox.bench("report")?.exits(0);
    let left = files(&sandbox.path().join("reports"))?;
    assert!(left.keys().all(|name| !name.contains("box")) && left["mine"] == b"mine");
    assert_says(&sandbox.read("README.md")?, "shelf.md");
    Ok(())
}

#[test]
fn names_stay_text() -> Tested {
    let sandbox = Sandbox::new()?;
    let names =
        ["<script>", "a|b", "=cmd()", "../x", "\"><img src=x>\n# [a](b)\u{1}", &"長".repeat(300)];
    for (name, n) in names.iter().zip(1..) {
        let quoted = serde_json::to_string(name)?;
        let mut record = text(&run(n, &BATCHES, 6)?)?;
        for old in ["box", "Test Card", "world-model", "opencl", "AMD EPYC", "states", "batch"] {
            record = record.replace(&format!("\"{old}\""), &quoted);
        }
        sandbox.write(&format!("inner/results/m/{n}.jsonl"), record)?;
    }
    sandbox.bench("report --dir inner")?.exits(0);
    let mut all = files(sandbox.path())?;
    all.retain(|path, _| !path.starts_with("inner/results/m/") && !path.ends_with(".png"));
    for (path, bytes) in &all {
        let name = path.strip_prefix("inner/reports/").ok_or(&path[..])?;
        let text = str::from_utf8(bytes)?;
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c)), "{name}");
        assert!(
            !text.contains("<script>") && !text.contains("<img src=x") && !text.contains('\u{1}'),
            "{name}"
        );
        let rows = text.lines().filter(|_| name.ends_with(".md")).collect::<Vec<_>>();
        for table in rows.chunk_by(|a, b| a.starts_with('|') && b.starts_with('|')) {
            let cells = |row: &str| row.replace("\\|", "").matches('|').count();
            assert!(table.iter().all(|row| cells(row) == cells(table[0])), "{name}: {table:?}");
        }
    }
    assert_says(&sandbox.read("inner/reports/cards/script.html")?, "<h1>&lt;script&gt;</h1>");
    assert_says(&sandbox.read("inner/reports/cards/a-b.md")?, "# a\\|b");
    sandbox.numpy(
        "import glob, xml.dom.minidom
plots = [xml.dom.minidom.parse(file) for file in glob.glob('inner/reports/plots/*.svg')]
texts = [text.firstChild.data.strip() for plot in plots for text in plot.getElementsByTagName('text')]
assert '<script> on <script>' in texts",
    )?;
    let rows = sandbox.bench("export --dir inner")?.exits(0).rows()?;
    assert!(rows.iter().flat_map(|row| row.values()).all(|cell| !cell.starts_with('=')));
    assert!(rows.iter().any(|row| row["machine"] == "'=cmd()"));
    Ok(())
}
