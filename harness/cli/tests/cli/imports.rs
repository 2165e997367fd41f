//! `bench import`: what is stored, however the file was saved, and what is refused.

use crate::forged::{run, text};
use crate::sandbox::{Ran, Sandbox};
use crate::support::{Tested, assert_says};

const PLAIN: &str = "machine,device,workload,batch,engine,median_ms,source
old,Old Card,world-model,64,blas,0.25,a blog
old,Old Card,world-model,64,opencl,1.5,a blog
old,Old Card,world-model,1936,blas,4.125,a blog
old,Old Card,world-model,1936,opencl,2.75,a blog
";

fn import(contents: impl AsRef<[u8]>, flags: &str) -> Tested<(Sandbox, Ran)> {
    let sandbox = Sandbox::new()?;
    sandbox.write("in.csv", contents)?;
    let ran = sandbox.bench(&format!("import in.csv {flags}"))?;
    Ok((sandbox, ran))
}

fn exported(contents: impl AsRef<[u8]>, flags: &str) -> Tested<String> {
    let (sandbox, ran) = import(contents, flags)?;
    ran.exits(0);
    Ok(sandbox.bench("export")?.exits(0).stdout)
}

/// The medians are X_eTaL-gpu's. 0.23 / 0.30 is 0.77, and 0.47 / 0.66 is 0.71.
#[test]
fn the_published_cards_never_overtake() -> Tested {
    let cards = [
        (
            [0.022, 0.10, 0.31, 1.29, 4.68],
            [1.54, 1.79, 1.78, 2.51, 5.50],
            "0.01× 0.06× 0.17× 0.51× 0.85×",
        ),
        (
            [0.073, 0.23, 0.47, 1.94, 8.64],
            [0.21, 0.30, 0.66, 2.97, 10.53],
            "0.35× 0.77× 0.71× 0.65× 0.82×",
        ),
    ];
    for (blas, opencl, expected) in cards {
        let mut file = "machine,workload,batch,engine,median_ms\n".to_owned();
        for (engine, times) in [("blas", blas), ("opencl", opencl)] {
            let rows = [1, 64, 256, 1936, 8192].into_iter().zip(times);
            file.extend(
                rows.map(|(batch, ms)| format!("card,world-model,{batch},{engine},{ms}\n")),
            );
        }
        let shown = import(file, "--source X_eTaL-gpu")?.0.bench("show .")?.exits(0).stdout;
        let ratios: Vec<&str> =
            shown.split_whitespace().filter(|word| word.ends_with('×')).collect();
        assert_eq!(ratios.join(" "), expected);
        assert_says(&shown, "published by X_eTaL-gpu, not measured here");
        assert_says(&shown, "never overtakes the CPU, up to batch 8,192.");
    }
    Ok(())
}

#[test]
fn an_import_is_marked_everywhere_and_gets_no_interval() -> Tested {
    let (sandbox, ran) = import(PLAIN, "")?;
    assert_says(&ran.exits(0).stdout, "4 rows of world-model on old, published by a blog.");
    let rows = sandbox.bench("export")?.rows()?;
    let columns =
        ["source", "median_ns", "speedup", "low_ns", "speedup_low", "verdict", "host_memory"];
    assert_eq!(columns.map(|c| &rows[3][c]), ["a blog", "2750000", "1.5", "", "", "", ""]);
    sandbox.bench("report")?.exits(0);
    assert_says(&sandbox.read("reports/README.md")?, "between 64 and 1,936; 1.50× at 1,936");
    let pages = ["README.md", "index.html", "cards/old.md", "workloads/world-model.md"];
    let pages = pages.into_iter().chain(["plots/old-world-model-published-time.svg"]);
    let mut texts: Vec<String> =
        pages.map(|p| sandbox.read(&format!("reports/{p}"))).collect::<Tested<_>>()?;
    for format in ["bencher", "github"] {
        texts.push(sandbox.bench(&format!("export --format {format}"))?.exits(0).stdout);
    }
    for text in texts {
        assert_says(&text, "published by a blog, not measured here");
        assert!(
            !text.contains("lower_value") && !text.contains("\"range\"") && !text.contains("Bands")
        );
    }
    assert_says(
        &sandbox.bench("compare . .")?.exits(2).stdout,
        "is an import, which has no rounds",
    );
    Ok(())
}

#[test]
fn a_device_is_held_against_the_fastest_cpu_engine_of_its_file() -> Tested {
    let file = "machine,workload,batch,engine,median_ms\n\
        m,w,8,blas,8.5\nm,w,8,onnxruntime,3.1\nm,w,8,opencl,5.0\nm,w,8,evaluator,1\n";
    let (sandbox, ran) = import(file, "")?;
    assert_says(&ran.exits(0).stderr, "taken for the CPU's side: onnxruntime;");
    let shown = sandbox.bench("show .")?.exits(0).stdout;
    assert_says(&shown, "opencl on m never overtakes the CPU");
    assert_says(&shown, "0.62×");
    let rows = sandbox.bench("export --format crossovers")?.exits(0).rows()?;
    assert_eq!([&rows[0]["against"], &rows[0]["course"]], ["fastest", "never"]);
    let shown = import(file, "--on-device onnxruntime")?.0.bench("show .")?.stdout;
    assert_says(&shown, "opencl on m beats the CPU");
    Ok(())
}

#[test]
fn a_claim_that_contradicts_its_own_times_is_refused() -> Tested {
    let file = |columns: &str, cells: &str| {
        let empty = ",".repeat(columns.matches(',').count());
        format!(
            "machine,workload,batch,engine,median_ms,{columns}\n\
             old,saxpy,8,blas,2,{empty}\nold,saxpy,8,ndarray,30,{empty}\nold,saxpy,8,opencl,6,{cells}\n"
        )
    };
    let refused = [
        ("speedup", "3", "speedup is 3, but blas's time over this one is 0.333"),
        ("speedup", "0.1", "speedup is 0.1"),
        ("verdict", "gpu", "verdict is gpu, but the speed-up over blas is 0.333"),
        ("verdict", "tie", "verdict is tie"),
        ("fastest_engine,fastest_speedup", "blas,5", "fastest_speedup is 5"),
        ("library_speedup", "0.2", "library_speedup is 0.2, but ndarray's time"),
        ("library_speedup,library_verdict", "5,cpu", "library_verdict is cpu"),
    ];
    for (columns, cells, problem) in refused {
        let (sandbox, ran) = import(file(columns, cells), "")?;
        ran.refuses(&["line 4: ", problem]);
        assert!(sandbox.records().is_empty());
    }
    import(file("speedup,verdict,library_speedup", "0.3,cpu,5"), "")?.1.exits(0);
    Ok(())
}

#[test]
fn every_way_to_save_it_gives_the_same_record() -> Tested {
    let european = PLAIN.replace(',', ";").replace('.', ",");
    let (headings, rows) = PLAIN.split_once('\n').ok_or("no rows")?;
    let reversed: Vec<&str> = rows.lines().rev().collect();
    let variants = [
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace(',', "\t"),
        PLAIN.replace(',', " , "),
        format!("sep=;\n{}", european.replace("1936", "1.936")),
        european.replace("1936", "1,936").replace("4,125", "4,1250"),
        format!("Results, October,,,,,\n\n{}", PLAIN.replace("blog\n", "blog,\n,,,,,,\n\n")),
        PLAIN.replace("1936", "\"1,936\"").replace(",64,", ",64.0,"),
        PLAIN
            .replace("median_ms", "Median (ms)")
            .replace("engine", "ENGINE")
            .replace("blas", "BLAS"),
        PLAIN.replace("world-model", "World-Model").replace("old,", "OLD,"),
        PLAIN.replace("_ms", "_s").replace(",a blog", "e-3,a blog"),
        format!("{headings}\n{}", reversed.join("\n")),
        format!("{PLAIN}# again\n{PLAIN}"),
        PLAIN.replacen("Old Card", "Some CPU", 1).replacen("Old Card", "Old\u{a0}Card\0", 1),
    ];
    let wide: Vec<u8> =
        format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let sandbox = import(PLAIN, "")?.0;
    let expected = exported(PLAIN, "")?;
    for variant in variants.map(String::into_bytes).into_iter().chain([wide]) {
        assert_eq!(exported(&variant, "")?, expected, "{}", String::from_utf8_lossy(&variant));
        sandbox.write("again.csv", variant)?;
        assert_says(&sandbox.bench("import again.csv")?.exits(0).stdout, "Already in results/old/");
    }
    assert_eq!(sandbox.records().len(), 1);
    Ok(())
}

#[test]
fn what_an_import_lacks_or_leaves_out_is_said() -> Tested {
    let file = PLAIN.replace("0.25", "n/a").replace("source", "remark");
    let stderr = import(file, "")?.1.exits(0).stderr;
    assert_says(&stderr, "columns left out: remark");
    assert_says(&stderr, "blas at batch 64 has no time");
    assert_says(&stderr, "opencl at batch 64 has no CPU engine's time beside it");
    Ok(())
}

#[test]
fn a_number_with_two_readings_is_not_guessed() -> Tested {
    let file = "machine;workload;batch;engine;median_ms\nm;w;1;xetal;1,250\n";
    let problem = "line 2: median_ms \"1,250\" could be 1250 or 1.25; give --decimal";
    import(file, "")?.1.refuses(&[problem]);
    assert_says(&exported(file, "--decimal comma")?, ",1250000,");
    assert_says(&exported(file, "--decimal point")?, ",1250000000,");
    assert_says(&exported(file, "--decimal point")?, ",in.csv,complete,");
    Ok(())
}

#[test]
fn a_bad_file_is_refused_by_line_and_stores_nothing() -> Tested {
    let row = |rest: &str| format!("{PLAIN}\nother,Card,world-model,{rest}\n");
    let cases = [
        (String::new(), "no row has the headings engine and median_ms"),
        (PLAIN.replace("median_ms", "median"), "no row has the headings"),
        (PLAIN.replace("batch", "size"), "it has no column batch"),
        (PLAIN.replace("source", "median_ns"), "median_ms and median_ns say the same"),
        (PLAIN.lines().take(1).collect(), "no rows"),
        (row("1,936,blas,1,x"), "line 7 has more cells than there are headings"),
        (row("0,blas,1,x"), "line 7: batch \"0\" is not a size"),
        (row("1.5,blas,1,x"), "line 7: batch \"1.5\" is not a whole number"),
        (row("1,,1,x"), "line 7: engine \"\" is empty"),
        (row("1,blas,-1,x"), "median_ms \"-1\" is not a positive number"),
        (row("1,blas,NaN,x"), "median_ms \"NaN\" is not a positive number"),
        (row("1,blas,0.00,x"), "is less than a nanosecond"),
        (row("1,blas,1e300,x"), "is too large"),
        (row("1,blas,1,\"x\nother,Card,world-model,2,blas,1,x"), "line 7 opens a quote"),
        (
            format!("{PLAIN}old,Old Card,world-model,64,blas,0.3,a blog"),
            "lines 2 and 6 both give blas",
        ),
        (
            PLAIN.replace("Card,world-model,1936", "Card.,world-model,1936"),
            "lines 3 and 5 give opencl two devices",
        ),
        (PLAIN.replace("source", "low_ms").replace("a blog", "0.1"), "high_ns \"\" is empty"),
    ];
    for (contents, problem) in cases {
        let (sandbox, ran) = import(contents, "")?;
        ran.refuses(&["in.csv: ", problem]);
        assert!(!sandbox.path().join("results").exists());
    }
    import(b"machine,engine\n\xe9", "")?.1.refuses(&["CSV UTF-8"]);
    import(PLAIN, "--source Measured")?.1.refuses(&["source cannot be `measured`"]);
    let (sandbox, _) = import("", "")?;
    std::fs::File::create(sandbox.path().join("in.csv"))?.set_len(1 << 30)?;
    sandbox.bench("import in.csv")?.refuses(&["larger than the limit, 64 MiB"]);
    Ok(())
}

#[test]
fn our_own_export_comes_back_whole_under_another_source() -> Tested {
    let home = Sandbox::new()?;
    let mut record = run(1, &[1, 64], 6)?;
    record.header.machine = "=cmd()".to_owned();
    home.store("a", &record)?;
    home.store("b", &run(2, &[1, 64], 3)?)?;
    // A workload with no batch flag.
    home.write(
        "results/box/c.jsonl",
        text(&run(3, &[2, 64], 6)?)?.replace("\"batch\"", "\"size\""),
    )?;
    let export = home.bench("export")?.exits(0).stdout;
    let sorted =
        |text: &str| text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
    let expected = export.replace(",measured,", ",a friend,");
    assert_eq!(sorted(&exported(&export, "--source 'a friend'")?), sorted(&expected));

    home.write("own.csv", &export)?;
    assert_says(&home.bench("import own.csv")?.exits(0).stdout, "Already in results/box/a.jsonl");
    home.write("own.csv", export.replace(",36090,", ",36091,"))?;
    home.bench("import own.csv")?.refuses(&["holds run day-1 with other times"]);
    assert_eq!(home.records().len(), 3);
    Ok(())
}

#[test]
fn a_version_1_import_opens_whole() -> Tested {
    let sandbox = Sandbox::new()?;
    let stored = include_str!("../fixtures/import-v1.jsonl");
    sandbox.write("v1", stored)?;
    let now = sandbox.bench("export v1")?.exits(0).stdout;
    let first = include_str!("../fixtures/import-v1.csv");
    assert_eq!(now.lines().count(), first.lines().count());
    // Later releases may add columns.
    assert!(now.lines().zip(first.lines()).all(|(now, then)| now.starts_with(then)), "{now}");
    sandbox.write("cut", &stored[..stored.len() - 9])?;
    sandbox.bench("show cut")?.refuses(&["cut: it is damaged: it has 8 of its 9 rows"]);
    sandbox.write("newer", stored.replace("\"version\":1", "\"version\":2"))?;
    sandbox.bench("show newer")?.refuses(&["it is overtake-import version 2"]);
    Ok(())
}
