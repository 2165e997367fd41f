//! `bench probe`, machine files, and the shares of their limits.

use overtake_device::Machine;

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says, repository};

const VERSION_1: &str = include_str!("../fixtures/machine-v1.toml");
const OPENING: &str = "format = \"overtake-machine\"\nversion = 1\n";

#[test]
fn a_probe_keeps_the_owners_words_and_gives_every_result_a_share() -> Tested {
    let sandbox = Sandbox::new()?;
    let owners_text = "# From the shelf.\n[facts]\ngroup_limit = 64 # it hangs above this\n";
    sandbox.write("machines/box.toml", format!("{OPENING}{owners_text}"))?;
    let ran = sandbox.bench("probe --machine box")?.exits(0);
    assert_says(&ran.stdout, "Proof: each of 1,000,003 elements named the group and the item");
    assert_says(&ran.stdout, "in 15,626 groups of 64.");
    let text = sandbox.read("machines/box.toml")?;
    assert!(text.contains(owners_text), "{text}");
    let measured = Machine::parse(&text)?.measured;
    let (Some(peak), Some(launch)) = (measured.arithmetic_gflop_s, measured.launch_us) else {
        return Err(text.into());
    };
    assert!(measured.pageable_readback_gb_s.and(measured.memory_gb_s).is_some());
    assert_says(&sandbox.bench("kernel gpt --machine box")?.exits(0).stdout, "#define GROUP 64");

    sandbox
        .bench("world-model --batch 1,64 --engines blas,opencl --rounds 1 --machine box")?
        .exits(0);
    let rows = sandbox.bench("export")?.exits(0).rows()?;
    let row =
        rows.iter().find(|row| row["engine"] == "opencl" && row["batch"] == "1").ok_or("no row")?;
    let floor = row["limit_share"].parse::<f64>()? * row["median_ns"].parse::<f64>()?;
    // Batch 1 is 74,144 operations on 150,592 bytes.
    let bytes = 150_592.0 / measured.memory_gb_s.unwrap_or(0.0);
    let expected = (launch * 1e3).max(74_144.0 / peak).max(bytes);
    assert!((floor / expected - 1.0).abs() < 0.001, "{floor} against {expected}");
    assert!(rows.iter().all(|row| row["limit"].is_empty() == (row["engine"] == "blas")));
    assert_says(
        &sandbox.bench("show results --details")?.exits(0).stdout,
        "opencl's share of the measured limit",
    );
    sandbox.bench("report")?.exits(0);
    assert_says(&sandbox.read("reports/cards/box.rooflines.md")?, "plots/box-roofline.svg");
    Ok(())
}

#[test]
fn a_mistyped_key_or_an_impossible_value_is_named_and_nothing_is_overwritten() -> Tested {
    let tile = "[[tile]]\nshape = [1, 8, 8, 8]\nrows = 64\ncolumns = 64\ndepth = 16\nslices = 1\nitem_rows = 4";
    let call = "[[call]]\nprogram = \"0123456789abcdef\"\nhost_memory = \"pinned\"";
    let cases = [
        ("[facts]\nlocal_byts = 1", "line 4 (local_byts = 1): unknown key `local_byts`"),
        ("device = ''", "device is empty"),
        ("[mesured]", "unknown key `mesured`"),
        ("[facts]\nf64 = \"yes\"", "line 4 (f64 = \"yes\"): invalid type"),
        ("[facts]\ngroup_width = 0", "facts.group_width is 0, and must be from 1 to 1024"),
        ("[facts]\nmemory_bytes = 4096", "facts.memory_bytes is 4096"),
        (
            "[facts]\nallocation_limit = 1_000_000_000_000_000",
            "facts.allocation_limit is 1000000000000000, and",
        ),
        ("[facts]\nlocal_bytes = 48", "facts.local_bytes is 48"),
        ("[facts]\ngroup_limit = 1000000", "facts.group_limit is 1000000, and"),
        ("status = \"probed\"\n[measured]\nmemory_gb_s = -3", "measured.memory_gb_s is -3"),
        ("status = \"probed\"\n[measured]\nlaunch_us = nan", "measured.launch_us is NaN"),
        ("[measured]\nmemory_gb_s = 400", "status is \"untested\", yet it has [measured] figures"),
        (
            &format!("{tile}\nitem_columns = 5"),
            "[[tile]] number 1: item_rows and item_columns must",
        ),
        (tile, "missing key `item_columns`"),
        (&format!("{call}\ngroup = 48"), "[[call]] number 1: group is 48"),
        (&format!("{call}\n{call}"), "[[call]] number 2: an earlier one has the same program"),
        ("[facts", "line 3"),
    ];
    let sandbox = Sandbox::new()?;
    let newer =
        ("format = \"overtake-machine\"\nversion = 2\nnew = 1".to_owned(), "it is version 2");
    for (text, problem) in cases
        .map(|(text, problem)| (format!("{OPENING}{text}"), problem))
        .into_iter()
        .chain([newer])
    {
        sandbox.write("machines/box.toml", &text)?;
        for verb in ["world-model", "probe"] {
            sandbox
                .bench(&format!("{verb} --machine box"))?
                .refuses(&["machines/box.toml: ", problem]);
        }
        assert_eq!(sandbox.read("machines/box.toml")?, text);
    }
    Ok(())
}

#[test]
fn another_devices_file_is_neither_used_nor_replaced() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("machines/box.toml", VERSION_1)?;
    let ran = sandbox.bench("explain world-model --machine box")?.exits(0);
    assert_says(&ran.stderr, "is for Fixture Card, and not for");
    sandbox.bench("probe --machine box")?.refuses(&["give --machine another name"]);
    assert_eq!(sandbox.read("machines/box.toml")?, VERSION_1);
    Ok(())
}

#[test]
fn a_version_1_file_opens_whole() -> Tested {
    let whole = Machine::parse(VERSION_1)?;
    assert_eq!(whole.measured.pinned_upload_gb_s, Some(12.5));
    assert_eq!(Machine::parse(&format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n")))?, whole);
    // No key is passed over: without it the file is refused, or says something else.
    for line in VERSION_1.lines().filter(|line| line.contains(" = ")) {
        let without = Machine::parse(&VERSION_1.replacen(&format!("{line}\n"), "", 1));
        assert_ne!(without.ok().as_ref(), Some(&whole), "{line}");
    }
    Ok(())
}

#[test]
fn the_shipped_files_open_and_only_a_card_with_records_claims_a_measurement() -> Tested {
    let mut untested = Vec::new();
    for entry in std::fs::read_dir(repository().join("machines"))? {
        let path = entry?.path();
        let name = path.file_stem().ok_or("no name")?;
        let text = std::fs::read_to_string(&path)?;
        let machine =
            Machine::parse(&text).map_err(|flaw| format!("{}: {flaw}", path.display()))?;
        if machine.measured == Default::default() {
            assert_says(&text, "status = \"untested\"");
            untested.push(name.to_owned());
        } else {
            assert!(repository().join("results").join(name).is_dir(), "{name:?}");
        }
    }
    assert!(untested.iter().any(|name| name == "template"), "{untested:?}");
    Ok(())
}
