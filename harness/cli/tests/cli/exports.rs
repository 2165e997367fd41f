//! `bench export`, in each format.

use polars::prelude::{ParquetReader, SerReader};
use serde_json::{Value, json};

use crate::forged::{run, slowed};
use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

fn with_two_runs() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.store("b", &run(1, &[1, 64], 6)?)?;
    sandbox.store("a", &slowed(run(2, &[64], 6)?, &[64], 4000))?;
    Ok(sandbox)
}

#[test]
fn csv_json_and_parquet_hold_the_same_rows() -> Tested {
    let sandbox = with_two_runs()?;
    let rows = sandbox.bench("export")?.exits(0).rows()?;
    assert_eq!(rows.len(), 9);
    let picked =
        ["run", "engine", "median_ns", "low_ns", "kernel_ns", "verdict"].map(|c| &rows[2][c]);
    assert_eq!(picked, ["day-2", "opencl", "40090", "40000", "9000", "gpu"]);

    sandbox.bench("export --output out/rows.json")?.exits(0);
    sandbox.bench("export --output out/rows.parquet")?.exits(0);
    let json: Value = serde_json::from_str(&sandbox.read("out/rows.json")?)?;
    let frame = ParquetReader::new(std::fs::File::open(sandbox.path().join("out/rows.parquet"))?)
        .finish()?;
    assert_eq!(frame.shape(), (rows.len(), rows[0].len()));
    for (index, row) in rows.iter().enumerate() {
        for (column, cell) in row {
            let in_json = json["rows"][index].get(column).ok_or("no such field")?;
            let in_json =
                in_json.as_str().map_or(in_json.to_string().replace("null", ""), str::to_owned);
            let in_parquet = frame.column(column)?.get(index)?;
            match in_parquet.extract::<f64>().filter(|_| in_parquet.dtype().is_numeric()) {
                Some(number) => assert_eq!(number, cell.parse::<f64>()?),
                None => assert_eq!(in_parquet.get_str().unwrap_or(""), cell),
            }
            assert_eq!(in_json, *cell);
        }
    }
    Ok(())
}

#[test]
fn trackers_get_each_benchmark_once_from_its_newest_run() -> Tested {
    let sandbox = with_two_runs()?;
    let name = "box/world-model v1/batch=64/opencl/f32/pinned";
    let bencher: Value = serde_json::from_str(&sandbox.bench("export --format bencher")?.stdout)?;
    assert_eq!(bencher.as_object().map(|all| all.len()), Some(6));
    let latency = json!({ "value": 40090, "lower_value": 40000, "upper_value": 40180 });
    assert_eq!(bencher[name], json!({ "latency": latency }));

    let bencher: Value =
        serde_json::from_str(&sandbox.bench("export --format bencher-v1")?.stdout)?;
    let results = bencher["box/world-model v1/opencl/f32/pinned"].as_array().ok_or("no list")?;
    let expected = json!({ "parameters": { "batch": 64 }, "measures": { "latency": latency } });
    assert!(results.len() == 2 && results.contains(&expected), "{results:?}");

    let github: Vec<Value> =
        serde_json::from_str(&sandbox.bench("export --format github")?.stdout)?;
    let expected = json!({
        "name": name, "unit": "ns", "value": 40090, "range": "40000 to 40180", "extra": "run day-2"
    });
    assert!(github.len() == 6 && github.contains(&expected), "{github:?}");
    Ok(())
}

#[test]
fn nothing_to_export_is_a_failure_and_damage_costs_only_itself() -> Tested {
    Sandbox::new()?.bench("export")?.refuses(&["has no record"]);
    let sandbox = with_two_runs()?;
    sandbox.bench("export --machine other")?.refuses(&["no record is left"]);
    sandbox.bench("export --output results/box/a.jsonl")?.refuses(&["is for records"]);
    assert_eq!(
        sandbox.bench("export results/box/b.jsonl --machine BOX")?.exits(0).rows()?.len(),
        6
    );
    sandbox.write("results/box/c.jsonl", "{")?;
    let ran = sandbox.bench("export")?.exits(2);
    assert_says(&ran.stderr, "c.jsonl: it is not a run record");
    assert_eq!(ran.rows()?.len(), 9);
    Ok(())
}
