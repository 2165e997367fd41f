//! `bench retrieval`, on a user's own files.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

/// The documents are far from unit length, and every number is exact in every format.
fn with_files() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(
        "from models import *
random = np.random.default_rng(1)
docs, queries = random.integers(-99, 99, (1031, 20)), random.integers(-99, 99, (64, 20))
docs[500:600] = docs[:100]
np.save('docs', docs.astype('f4')); np.save('queries', queries); np.save('narrow', queries[:, :19])
np.save('odd', np.asfortranarray(docs.astype('>f8')))
np.savez_compressed('named', names=np.array(['a', 'b']), ids=np.arange(1031), vectors=docs.astype('f2'))
save_fvecs('docs.fvecs', docs); save_fvecs('queries.fvecs', queries)
save_tensors('docs.safetensors', dict(embeddings=brain(docs)))
save_tensors('two.safetensors', dict(a=queries.astype('f4'), b=docs.astype('f2')))
import struct
index = struct.pack('<iqqq?iQ', 20, 1031, 1 << 20, 1 << 20, True, 0, docs.size) + docs.astype('f4').tobytes()
Path('docs.faiss').write_bytes(b'IxFI' + index); Path('graph.faiss').write_bytes(b'IHNf' + index)
for kind in ['npy', 'fvecs', 'safetensors', 'faiss']:
    Path('cut.' + kind).write_bytes(Path('docs.' + kind).read_bytes()[:-5])
ragged = np.fromfile('docs.fvecs', 'i4'); ragged[21 * 7] = 19; ragged.tofile('ragged.fvecs')
spoilt = docs.astype('f4'); spoilt[1000, 3] = np.nan; np.save('nan', spoilt)
np.save('flat', docs[0]); np.save('empty', docs[:0]); Path('empty.fvecs').touch()
Path('pointer.npy').write_text('version https://git-lfs.github.com/spec/v1\\noid sha256:0\\n')",
    )?;
    Ok(sandbox)
}

#[test]
fn every_format_gives_numpys_ids_and_scores() -> Tested {
    let sandbox = with_files()?;
    let cases = [
        ("docs.npy --inputs queries.npy --engine opencl", 1031),
        ("docs.fvecs --inputs queries.fvecs --engine blas", 1031),
        ("docs.safetensors --inputs queries.npy", 1031),
        ("docs.faiss --inputs queries.npy", 1031),
        ("named.npz --inputs queries.npy", 1031),
        ("two.safetensors --index-tensor b --inputs queries.npy", 1031),
        ("odd.npy --docs 700 --inputs queries.npy", 700),
        ("docs.fvecs --docs 100 --inputs queries.npy", 100),
    ];
    for (arguments, docs) in cases {
        sandbox
            .bench(&format!("eval retrieval --top-k 100 --output y.npz --index {arguments}"))?
            .exits(0);
        sandbox.numpy(&format!(
            "y, scores = np.load('y.npz'), np.load('queries.npy') @ np.load('docs.npy')[:{docs}].T
ids = np.argsort(-scores, kind='stable')[:, :100]
assert y.files == ['ids', 'scores'] and (y['ids'] == ids).all(), {arguments:?}
assert (y['scores'] == np.take_along_axis(scores, ids, 1)).all()"
        ))?;
    }
    Ok(())
}

#[test]
fn a_run_on_a_users_files_names_neither_in_its_record() -> Tested {
    let sandbox = with_files()?;
    let arguments = "retrieval --index docs.fvecs --inputs queries.npy --engines blas --rounds 1";
    let ran = sandbox.bench(arguments)?.exits(0);
    assert_says(&ran.stdout, "with dim 20, docs 1,031, top-k 10; the user's index of 1,031 rows");
    assert_says(&ran.stdout, "Skipped: blas at batch 32 (and 3 later points): --inputs holds 2 of");
    let record = std::fs::read_to_string(&sandbox.records()[0])?;
    assert!(!record.contains(".fvecs") && !record.contains(".npy"));
    Ok(())
}

#[test]
fn bad_sizes_and_files_are_refused() -> Tested {
    let sandbox = with_files()?;
    let cases = [
        ("--docs 5 --top-k 6", "--top-k 6 is above the index's 5 documents"),
        ("--docs 1e6 --top-k 5000", "above the limit, 4,096"),
        ("--index docs.npy --top-k 1032", "above the index's 1,031 documents"),
        ("--index docs.npy --docs 1032", "it has only 1,031 documents"),
        ("--index docs.npy --dim 256", "its documents have 20 numbers, not 256"),
        (
            "--index docs.npy --inputs narrow.npy",
            "its shape is [64, 19], and queries needs [rows, 20]",
        ),
        ("--dim 20,32 --inputs queries.npy", "its shape is [64, 20], and queries needs [rows, 32]"),
        ("--index cut.npy", "--index cut.npy: it is cut short"),
        ("--index cut.fvecs", "--index cut.fvecs: it is cut short"),
        ("--index cut.safetensors", "--index cut.safetensors: it is cut short"),
        ("--index cut.faiss", "--index cut.faiss: it is cut short"),
        ("--index graph.faiss", "a faiss index, but not a flat one"),
        ("--index ragged.fvecs", "row 7 does not have 20 elements"),
        ("--index nan.npy", "row 1000, element 3 is NaN"),
        ("--index flat.npy", "its shape is [20], and an index is [documents, dim]"),
        ("--index empty.npy", "its shape is [0, 20]"),
        ("--index empty.fvecs", "it has no rows"),
        ("--index pointer.npy", "Git LFS pointer"),
        ("--index missing.npy", "cannot read it"),
        ("--index two.safetensors", "it holds [\"a\", \"b\"]; name one with --index-tensor"),
        ("--index-tensor b", "needs --index"),
        ("--width 16", "--width is no flag of retrieval"),
        ("--docs 4e9", "of host memory"),
    ];
    for (arguments, expected) in cases {
        sandbox
            .bench(&format!("retrieval --engines blas --batch 1 {arguments}"))?
            .refuses(&[expected]);
    }
    sandbox
        .bench("check retrieval --docs 5 --top-k 6")?
        .refuses(&["above the index's 5 documents"]);
    assert!(sandbox.records().is_empty());
    Ok(())
}
