//! `bench gpt` and `bench gpt2`.

use overtake_array::Point;

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

#[test]
fn gpt_is_microgpts_block_and_its_classifier_reads_the_last_position() -> Tested {
    let all = overtake_workloads::all();
    let gpt = all.iter().find(|workload| workload.about().name == "gpt").ok_or("no gpt")?;
    let sizes = [("width", 48), ("layers", 2), ("batch", 3), ("context", 5), ("vocab", 27)];
    let plain = Point::from_iter(sizes);
    for (point, flag, rows) in
        [(plain.clone(), "", ":"), (plain.with("classes", 4), "--classes 4", "-1")]
    {
        let sandbox = Sandbox::new()?;
        let mut weights = String::new();
        for (port, array) in gpt.program(&point)?.residents().iter().zip(gpt.residents(&point)?) {
            std::fs::write(sandbox.path().join(&port.name), array.bytes())?;
            weights +=
                &format!("{0:?}: np.fromfile({0:?}, 'f4').reshape({1:?}),", port.name, port.shape);
        }
        sandbox.numpy("np.save('x', np.arange(15).reshape(3, 5) * 7 % 27)")?;
        sandbox
            .bench(&format!("eval gpt --width 48 --layers 2 {flag} --inputs x.npy --output y.npy"))?
            .exits(0);
        sandbox.numpy(&format!(
            "from models import *
expected = gpt({{{weights}}}, np.load('x.npy'), 2, 4)[:, {rows}]
assert_close('y.npy', expected)
assert 0.5 < expected.std() < 4"
        ))?;
    }
    Ok(())
}

#[test]
fn a_gpt_run_counts_tokens() -> Tested {
    let arguments = "gpt --width 16 --layers 1 --batch 3 --engines blas --rounds 1 --format csv";
    let rows = Sandbox::new()?.bench(arguments)?.exits(0).rows()?;
    let shown: Vec<_> =
        rows.iter().map(|row| ["status", "items", "unit"].map(|name| &row[name])).collect();
    assert_eq!(shown, [["complete", "48", "tokens"]]);
    Ok(())
}

#[test]
fn gpt_refuses_what_it_cannot_run() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(
        "x = np.arange(40).reshape(8, 5) % 27
np.save('x', x); np.save('high', x + (x == 26)); np.save('negative', x - 1); np.save('half', x / 2)",
    )?;
    let cases = [
        ("--width 18", "4 heads do not divide --width 18"),
        ("--width 16,48 --heads 3", "3 heads do not divide --width 16"),
        ("--layers 1e9", "above the limit, 128"),
        (
            "--inputs high.npy",
            "row 5, element 1 is 27, outside the vocabulary: tokens takes ids from 0 to 26",
        ),
        ("--inputs negative.npy", "row 0, element 0 is -1, outside the vocabulary"),
        ("--inputs x.npy --vocab 20,27", "is 20, outside the vocabulary"),
        ("--inputs half.npy", "this input takes whole numbers"),
        ("--inputs x.npy --context 16", "its shape is [8, 5], and tokens needs [rows, 16]"),
    ];
    for (arguments, expected) in cases {
        sandbox.bench(&format!("gpt {arguments}"))?.refuses(&[expected]);
    }
    assert!(sandbox.records().is_empty());
    Ok(())
}

pub fn with_checkpoints() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(
        "from models import *
w, whole = gpt2_weights(), 'model.safetensors'
tied = {name: a.astype('f4') for name, a in w.items() if name != 'lm_head.weight'}
save_gpt2('plain', {whole: tied | {'h.0.attn.bias': np.ones((1, 1, 9, 9), bool)}}, n_inner=None)
save_gpt2('prefixed', {whole: {'transformer.' + name: a.astype('f2') for name, a in tied.items()}})
halves = [{name: brain(a) for name, a in list(tied.items())[first::2]} for first in (0, 1)]
save_gpt2('sharded', {'model-1.safetensors': halves[0], 'model-2.safetensors': halves[1]})
save_gpt2('untied', {whole: {name: a.astype('f4') for name, a in w.items()}},
          tie_word_embeddings=False, scale_attn_by_inverse_layer_idx=True)
for name, changes in dict(bert=dict(model_type='bert'), deeper=dict(n_layer=3), wider=dict(n_embd=24),
        heads=dict(n_head=5), erf=dict(activation_function='gelu'), text=dict(n_layer='2'), cut={}).items():
    save_gpt2(name, {whole: tied}, **changes)
Path('cut', whole).write_bytes(Path('plain', whole).read_bytes()[:-9])
save_gpt2('pickled', {})
save_gpt2('headed', {whole: {name: a.astype('f4') for name, a in w.items() if name != 'wte.weight'}},
          tie_word_embeddings=False)
x = np.arange(21).reshape(3, 7) * 5 % 53
np.save('x', x); np.save('high', x + 3); np.save('long', np.zeros((1, 10), int))",
    )?;
    Ok(sandbox)
}

#[test]
fn gpt2_reads_every_layout_of_a_checkpoint() -> Tested {
    let sandbox = with_checkpoints()?;
    let cases = [
        ("plain --engine opencl", ""),
        ("prefixed --engine blas", ""),
        ("sharded", ""),
        ("untied", "head='lm_head', by_layer=True"),
    ];
    for (arguments, options) in cases {
        sandbox
            .bench(&format!("eval gpt2 --inputs x.npy --output y.npy --weights {arguments}"))?
            .exits(0);
        sandbox.numpy(&format!(
            "from models import *\nassert_close('y.npy', gpt2(gpt2_weights(), np.load('x.npy'), {options}))"
        ))?;
    }
    let ran = sandbox.bench("gpt2 --weights plain --batch 2 --engines blas --rounds 1")?.exits(0);
    assert_says(&ran.stdout, "with context 9; a checkpoint of 2 layers, width 12, vocabulary 53");
    Ok(())
}

#[test]
fn gpt2_refuses_what_is_no_gpt2() -> Tested {
    let sandbox = with_checkpoints()?;
    let cases = [
        ("bert", "--weights bert: config.json: its model_type is \"bert\", another architecture"),
        ("deeper", "it has no tensor h.2.ln_1.weight"),
        ("headed", "it has no tensor wte.weight"),
        ("wider", "wte.weight is [53, 12], and should be [53, 24]"),
        ("heads", "its 5 heads do not divide its width, 12"),
        ("erf", "its activation_function is \"gelu\""),
        ("text", "its n_layer is \"2\", and must be a whole number"),
        ("cut", "model.safetensors: it is cut short"),
        ("pickled", "it has no model.safetensors"),
        ("x.npy", "it is no folder"),
        (".", "config.json: cannot read it"),
        ("plain --inputs high.npy", "outside the vocabulary: tokens takes ids from 0 to 52"),
        ("plain --inputs long.npy", "10 tokens is longer than the model's 9 positions"),
    ];
    for (arguments, expected) in cases {
        sandbox.bench(&format!("gpt2 --weights {arguments}"))?.refuses(&[expected]);
    }
    sandbox.bench("gpt2")?.refuses(&["gpt2 needs --weights DIR"]);
    Ok(())
}
