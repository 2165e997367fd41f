//! `bench prefill`, `bench generate` and `bench FILE.gguf`, on tiny generated models.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

fn with_models() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(
        "from llamas import *
w = weights()
tied = {name: a for name, a in w.items() if name != 'lm_head.weight'}
save_folder('plain', w)
save_folder('llama3', {name: brain(a) for name, a in tied.items()}, tie_word_embeddings=True, rope_scaling=LLAMA3)
save_folder('qwen2', {name: a.astype('f2') for name, a in weights(has_biases=True).items()},
            model_type='qwen2', rope_theta=None, rope_parameters=YARN | dict(rope_theta=500.0))
save_folder('mistral', w, model_type='mistral', sliding_window=8, rope_scaling=dict(type='linear', factor=2.0))
plain = stored(w, ['f32'])
divisors = (frequencies()[0] / frequencies(LLAMA3)[0]).astype('f4')
save_gguf('llama3.gguf', stored(tied, ['f16']) | {'rope_freqs.weight': ('f32', (32,), divisors)}, version=2)
yarn = {'type': 'yarn', 'factor': 4.0, 'original_context_length': 96}
save_gguf('qwen2.gguf', stored(weights(has_biases=True), ['bf16']), kind='qwen2',
          keys={f'qwen2.rope.scaling.{key}': x for key, x in yarn.items()})
save_gguf('mixed.gguf', stored(weights(), ['q4_k', 'q6_k', 'q8_0', 'q4_0']))
np.save('x', np.arange(21).reshape(3, 7) * 5 % 67)

save_gguf('gemma.gguf', plain, kind='gemma3')
save_gguf('experts.gguf', plain, keys={'llama.expert_count': 8})
save_gguf('deep.gguf', plain, keys={'llama.block_count': 4_000_000})
save_gguf('wide.gguf', plain, keys={'llama.feed_forward_length': 512})
save_gguf('part.gguf', plain, keys={'split.count': 3})
save_gguf('long.gguf', plain, keys={'llama.rope.scaling.type': 'longrope'})
save_gguf('more.gguf', plain | {'blk.0.attn_q_norm.weight': plain['model.norm.weight']})
save_gguf('q5.gguf', plain | {'lm_head.weight': ('q5_0', (67, 256), np.zeros((67, 176), 'u1'))})
whole = Path('mixed.gguf').read_bytes()
Path('cut.gguf').write_bytes(whole[:-40]); Path('headless.gguf').write_bytes(whole[:200])
Path('many.gguf').write_bytes(whole[:8] + struct.pack('<Q', 1 << 60) + whole[16:])
Path('key.gguf').write_bytes(whole[:24] + struct.pack('<Q', 1 << 40) + whole[32:])
save_folder('gemma', w, model_type='gemma2')
save_folder('gelu', w, hidden_act='gelu')
save_folder('heads', w, num_key_value_heads=3)
save_folder('huge', w | {'lm_head.weight': w['lm_head.weight'] * 1e7})",
    )?;
    Ok(sandbox)
}

#[test]
fn prefill_reads_every_kind_of_model() -> Tested {
    let sandbox = with_models()?;
    let tied = "del w['lm_head.weight']; scaling = LLAMA3";
    let biased = "w = weights(has_biases=True); scaling = YARN";
    let cases = [
        ("plain", ""),
        ("llama3 --engine ndarray", tied),
        ("llama3.gguf", tied),
        ("qwen2 --engine blas", biased),
        ("qwen2.gguf", biased),
        ("mistral", "scaling = dict(factor=2)"),
        ("mixed.gguf --engine blas", "stored(w, ['q4_k', 'q6_k', 'q8_0', 'q4_0'])"),
    ];
    let expect = |change: &str, share: f64| {
        sandbox.numpy(&format!(
            "from llamas import *\nfrom models import assert_close\nw, scaling = weights(), None\n{change}
assert_close('y.npy', llama(w, np.load('x.npy'), scaling), {share})"
        ))
    };
    for (arguments, change) in cases {
        sandbox
            .bench(&format!("eval prefill --inputs x.npy --output y.npy --weights {arguments}"))?
            .exits(0);
        expect(change, 1e-5)?;
    }
    // Packing at load moves the logits, and by about what its format loses.
    sandbox
        .bench("eval prefill --inputs x.npy --output y.npy --weights plain --weights-format q8_0")?
        .exits(0);
    expect("assert np.abs(np.load('y.npy') - llama(w, np.load('x.npy'))).max() > 1e-3", 0.03)
}

#[test]
fn a_gguf_file_runs_both_workloads_and_shows_tokens_a_second() -> Tested {
    let sandbox = with_models()?;
    let run = "mixed.gguf --batch 2 --context 5 --depth 0,95 --engines blas --rounds 1";
    let ran = sandbox.bench(run)?.exits(0);
    for expected in
        ["prefill on", "generate on", "a checkpoint of 2 layers, width 256", "CPU tokens/s"]
    {
        assert_says(&ran.stdout, expected);
    }
    let rows = sandbox.bench(&format!("{run} --format csv"))?.exits(0).rows()?;
    let shown =
        rows.iter().map(|row| ["workload", "status", "items"].map(|name| row[name].as_str()));
    let generated = ["generate", "complete", "2"];
    assert_eq!(Vec::from_iter(shown), [["prefill", "complete", "10"], generated, generated]);
    assert_eq!(
        rows[0]["number_format"],
        "f32 with q4_0 or q4_k or q6_k or q8_0 unpacked as it is read"
    );
    Ok(())
}

#[test]
fn a_model_that_does_not_fit_its_card_is_streamed_and_reported_by_name() -> Tested {
    let run =
        "generate --weights plain --batch 1 --engines opencl --rounds 1 --device-memory 2500kB";
    let sandbox = with_models()?;
    assert_says(&sandbox.bench(run)?.exits(0).stdout, "The weights do not all fit");
    // A row of the report names its model, even where there is no other.
    sandbox.bench("report")?.exits(0);
    let page = sandbox.read("reports/workloads/generate.md")?;
    assert_says(&page, "2.50 MB of device memory, a checkpoint of 2 layers");
    Ok(())
}

#[test]
fn what_is_no_llama_is_refused_by_name() -> Tested {
    let sandbox = with_models()?;
    let cases = [
        ("gemma.gguf", "its general.architecture is \"gemma3\""),
        ("experts.gguf", "it is a mixture of experts"),
        ("deep.gguf", "its 4000000 layers are above the limit, 256"),
        ("wide.gguf", "blk.0.ffn_gate.weight is [256, 256], and should be [512, 256]"),
        ("part.gguf", "llama-gguf-split --merge"),
        ("long.gguf", "its rotary scaling is \"longrope\""),
        ("more.gguf", "\"blk.0.attn_q_norm.weight\", which is no part of a Llama"),
        ("q5.gguf", "output.weight: it is in Q5_0"),
        ("cut.gguf", "cut short before its end"),
        ("headless.gguf", "cut short in its header"),
        ("many.gguf", "the limit is 65,536 of each"),
        ("key.gguf", "its header is damaged"),
        ("x.npy", "it is not a GGUF file"),
        ("absent.gguf", "cannot read it"),
        ("gemma", "its model_type is \"gemma2\""),
        ("gelu", "its hidden_act is \"gelu\""),
        ("heads", "its 3 heads of keys do not divide its 4 heads"),
        ("huge --weights-format f16", "which does not fit f16"),
        ("plain --depth 96", "--depth 96 leaves no room for a token in the model's 96 positions"),
        ("mistral --depth 8", "the model's 8 positions"),
        ("plain --shape 1b", "give --weights or --shape, and not both"),
        ("plain --weights-format q5_k", "use f32, f16, bf16, q8_0, q4_0, q4_k or q6_k"),
        ("mixed.gguf --weights-format q4_0", "a GGUF file keeps its formats"),
    ];
    for (arguments, expected) in cases {
        sandbox
            .bench(&format!("generate --engines blas --weights {arguments}"))?
            .refuses(&[expected]);
    }
    let others = [
        (
            "prefill --weights plain --context 97",
            "97 tokens is longer than the model's 96 positions",
        ),
        ("generate --shape 70b", "use 135m, 1b or 8b"),
        ("generate", "Or give --shape"),
        ("plain", "bench generate --weights plain"),
        ("mixed.gguf --width 3", "--width is no flag of prefill or generate"),
        ("explain mixed.gguf", "name `prefill` or `generate`"),
    ];
    for (arguments, expected) in others {
        sandbox.bench(arguments)?.refuses(&[expected]);
    }
    assert!(sandbox.records().is_empty());
    Ok(())
}
