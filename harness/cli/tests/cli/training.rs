//! The training workloads and `bench train`, as a user sees them.

use crate::gpts::with_checkpoints;
use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

#[test]
fn the_loss_falls_along_the_same_curve_on_every_engine() -> Tested {
    let sandbox = Sandbox::new()?;
    for engine in ["evaluator", "blas", "opencl"] {
        sandbox
            .bench(&format!("eval train-step --engine {engine} --output {engine}.npy"))?
            .exits(0);
    }
    sandbox.numpy(
        "exact, *others = (np.load(name + '.npy') for name in ('evaluator', 'blas', 'opencl'))\n\
         assert exact.shape == (40,) and exact[0] > np.log(27) and np.log(2) < exact[-1] < 1\n\
         assert all(np.abs(curve - exact).max() < 1e-4 for curve in others)",
    )
}

#[test]
fn a_target_outside_the_vocabulary_is_refused() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy("np.savez('ids', tokens=[[1, 2, 3]], targets=[[2, 3, 27]])")?;
    let ran = sandbox.bench("eval train-step --width 16 --inputs ids.npz")?;
    ran.refuses(&["element 2 is 27", "targets takes ids from 0 to 26"]);
    Ok(())
}

/// The right answers in a line such as "cnn on blas: 190 of 200 test pictures classified right".
fn score(printed: &str, workload_and_engine: &str) -> Tested<u32> {
    let (_, after) = printed.split_once(&format!("{workload_and_engine}: ")).ok_or(printed)?;
    Ok(after.split(' ').next().unwrap_or_default().replace(',', "").parse()?)
}

/// Each class is a bright column. The training files are gzipped, and the test files plain.
fn with_pictures() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(
        "from models import *
random = np.random.default_rng(1)
labels = np.arange(200) % 10
pictures = random.integers(0, 100, (200, 28, 28))
pictures[np.arange(200), :, 4 + 2 * labels] = 255
def save(folder, pictures, labels):
    for prefix, end in ('train', '.gz'), ('t10k', ''):
        save_idx(f'{folder}/{prefix}-images-idx3-ubyte{end}', pictures)
        save_idx(f'{folder}/{prefix}-labels-idx1-ubyte{end}', labels)
save('columns', pictures, labels)
save('wide', np.zeros((200, 28, 32)), labels)
save('fewer', pictures, labels[1:])
save('letters', pictures, labels + 1)
save('cut', pictures, labels)
for path in Path('cut').glob('*images*'):
    path.write_bytes(path.read_bytes()[:-99])
np.savez('narrow', filters=np.zeros((9, 4)))",
    )?;
    Ok(sandbox)
}

#[test]
fn a_trained_cnn_scores_the_same_on_every_engine() -> Tested {
    let sandbox = with_pictures()?;
    let untrained = sandbox.bench("check cnn --data columns --batch 1 --engines blas")?.exits(0);
    assert!(score(&untrained.stdout, "cnn on blas")? < 60);
    sandbox.bench("train cnn-train --data columns --steps 60 --output cnn.safetensors")?.exits(0);
    let trained = "cnn --data columns --weights cnn.safetensors --batch 1";
    let checked = sandbox.bench(&format!("check {trained}"))?.exits(0).stdout;
    for engine in ["evaluator", "ndarray", "blas", "opencl"] {
        assert_eq!(score(&checked, &format!("cnn on {engine}"))?, 200);
    }
    let run = sandbox.bench(&format!("{trained} --engines blas --rounds 1"))?.exits(0).stdout;
    assert_says(&run, "200 of 200 test pictures classified right");
    Ok(())
}

#[test]
fn pictures_labels_and_weights_that_do_not_fit_are_refused() -> Tested {
    let sandbox = with_pictures()?;
    let cases = [
        ("wide", "is [200, 28, 32], and the CNN takes [pictures, 28, 28]"),
        ("fewer", "is [199], and should have a label for each of 200 pictures"),
        ("letters", "label 9 is 10, and the CNN has the classes 0 to 9"),
        ("cut", "images-idx3-ubyte"),
        (".", "images-idx3-ubyte, plain or with .gz"),
        ("narrow.npz", "it is no folder"),
    ];
    for (folder, expected) in cases {
        for workload in ["cnn", "cnn-train"] {
            sandbox.bench(&format!("{workload} --data {folder}"))?.refuses(&[expected]);
        }
    }
    sandbox
        .bench("cnn --weights narrow.npz")?
        .refuses(&["filters is [9, 4], and should be [9, 8]"]);
    sandbox.bench("gpt --weights narrow.npz")?.refuses(&["token_embedding: it has no such tensor"]);
    sandbox.bench("train cnn --output w.npz")?.refuses(&["cnn is no training step"]);
    assert!(sandbox.records().is_empty());
    Ok(())
}

#[test]
fn gpt_takes_its_shape_from_trained_weights_and_follows_their_rule() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.bench("train train-step --width 32 --layers 2 --steps 80 --output gpt.npz")?.exits(0);
    let checked = sandbox.bench("check gpt --weights gpt.npz --engines blas")?.exits(0).stdout;
    assert_eq!(score(&checked, "gpt on blas")?, 1024);
    sandbox.bench("gpt --weights gpt.npz --width 16")?.refuses(&["--width"]);
    sandbox.bench("gpt --weights gpt.npz --context 17")?.refuses(&["the model's 16 positions"]);
    Ok(())
}

#[test]
fn fine_tuning_starts_from_the_checkpoints_loss_and_lowers_it() -> Tested {
    let sandbox = with_checkpoints()?;
    let train = "train gpt2-train --weights plain --inputs x.npy --batch 3 --steps 2";
    let losses = sandbox.bench(&format!("{train} --output tuned.npz"))?.exits(0).stdout;
    sandbox.numpy(&format!(
        "from models import *
def loss(w, x=np.load('x.npy')):
    logits = np.stack([gpt2(w, x[:, :end]) for end in range(1, 7)], 1)
    chosen = np.take_along_axis(logits, x[:, 1:, None], 2)[..., 0]
    return (np.log(np.exp(logits).sum(2)) - chosen).mean()
first, second = (float(line.split()[-1]) for line in {losses:?}.splitlines())
assert abs(first - loss(gpt2_weights())) < 1e-4
assert loss(np.load('tuned.npz')) + 1e-3 < second < first - 1e-3"
    ))?;
    let cases = [
        ("wider", "wte.weight is [53, 12], and should be [53, 24]"),
        ("plain --context 1", "a prompt of one token has no next token"),
        ("plain --context 10", "longer than the model's 9 positions"),
        ("plain --inputs high.npy", "outside the vocabulary"),
    ];
    for (arguments, expected) in cases {
        sandbox.bench(&format!("gpt2-train --weights {arguments}"))?.refuses(&[expected]);
    }
    Ok(())
}

#[test]
fn a_training_run_says_which_cards_it_fits() -> Tested {
    let ran = Sandbox::new()?.bench("cnn-train --batch 64 --engines opencl --rounds 1")?.exits(0);
    assert_says(&ran.stdout, "The device memory that opencl needs:");
    assert_says(&ran.stdout, "MB 4, 6, 8, 12, 16, 24 GB");
    Ok(())
}
