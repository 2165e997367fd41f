//! Users' arrays, written and read back by NumPy itself.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

const ROWS: &str = "x = np.random.default_rng(1).random((9, 432)) < 0.03";

#[test]
fn every_ordinary_file_gives_the_same_answer() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(&format!(
        "{ROWS}
import os; os.mkdir('in')
np.save('plain.npy', x.astype('f4'))
np.save('in/bool.npy', x)
for kind in 'f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8'.split():
    np.save(f'in/little-{{kind}}.npy', x.astype('<' + kind))
    np.save(f'in/big-fortran-{{kind}}.npy', np.asfortranarray(x.astype('>' + kind)))
for version in 2, 3:
    with open(f'in/version {{version}}.bin', 'wb') as file:
        np.lib.format.write_array(file, x, (version, 0))
np.savez('in/unnamed.npz', x)
np.savez_compressed('in/named.npz', other=[1], frames=x)"
    ))?;
    let answer = |path: &str| -> Tested<Vec<u8>> {
        sandbox.bench(&format!("eval world-model --inputs '{path}' --output y.npy"))?.exits(0);
        Ok(std::fs::read(sandbox.path().join("y.npy"))?)
    };
    let expected = answer("plain.npy")?;
    let files: Vec<_> = std::fs::read_dir(sandbox.path().join("in"))?.collect::<Result<_, _>>()?;
    assert_eq!(files.len(), 27);
    for file in files {
        assert!(answer(&file.path().to_string_lossy())? == expected, "{file:?}");
    }
    Ok(())
}

#[test]
fn numpy_gets_the_same_answer_from_the_shipped_weights() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy("x = np.random.default_rng(2).integers(-1, 2, (5, 432)); np.save('x.npy', x.astype('>i2')); np.save('one.npy', x[0])")?;
    sandbox.bench("eval world-model --engine opencl --inputs x.npy --output y.npz")?.exits(0);
    sandbox.bench("eval world-model --engine blas --inputs one.npy --output one-y.npy")?.exits(0);
    let weights = crate::support::script("workloads/src/world_model/weights.safetensors");
    sandbox.numpy(&format!(
        "import json
raw = open({weights:?}, 'rb').read()
start = 8 + int.from_bytes(raw[:8], 'little')
w = {{name: np.frombuffer(raw[start:][slice(*t['data_offsets'])], '<f4').reshape(t['shape'])
     for name, t in json.loads(raw[8:start]).items()}}
z = np.maximum(np.load('x.npy').astype('f8') @ w['w1'] + w['b1'], 0) @ w['w2'] + w['b2']
y = np.load('y.npz')['next_frame']
assert y.dtype == np.float32 and y.shape == (5, 144)
assert np.abs(y - 1 / (1 + np.exp(-z))).max() < 1e-5
assert np.abs(np.load('one-y.npy') - y[:1]).max() < 1e-5"
    ))
}

#[test]
fn large_but_ordinary_values_are_measured_and_not_called_wrong() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox
        .numpy("np.save('x.npy', np.random.default_rng(3).integers(0, 256, (600, 432), 'u1'))")?;
    sandbox.numpy("np.save('z.npy', np.random.default_rng(3).normal(0, 8, (600, 432)))")?;
    for file in ["x.npy", "z.npy"] {
        let ran = sandbox
            .bench(&format!("world-model --inputs {file} --batch 1,64,512 --rounds 1"))?
            .exits(0);
        assert_says(
            &ran.stdout,
            "Skipped: evaluator, ndarray, blas and opencl at batch 512: --inputs holds 1 of the 4",
        );
    }
    Ok(())
}

#[test]
fn a_bad_file_is_refused_with_the_cause_and_the_fix() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(&format!(
        "{ROWS}
x = x.astype('f8')
def spoilt(value):
    y = x.copy(); y[7, 30] = value
    return y
for name, array in dict(narrow=x[:, :431], turned=x.T, empty=x[:0], nan=np.asfortranarray(spoilt(np.nan)),
        inf=spoilt(-np.inf), huge=spoilt(1e300), same=np.tile(x[0], (64, 1)), complex=x + 1j,
        words=x.astype(str), objects=x.astype(object), records=np.zeros(3, 'f4,f4'), whole=x).items():
    np.save(name, array)
whole = open('whole.npy', 'rb').read()
open('cut.npy', 'wb').write(whole[:-1])
open('twice.npy', 'wb').write(whole + whole)
open('false.npy', 'wb').write(whole.replace(b'(9, 432), }}' + b' ' * 12, b'(9000000000000, 432), }}'))
import zipfile
with zipfile.ZipFile('false.npz', 'w') as archive: archive.write('false.npy')
open('text.npy', 'w').write('0,1,0,1,0,1,0,1')
np.savez('misnamed.npz', a=x, b=x)
open('cut.npz', 'wb').write(open('misnamed.npz', 'rb').read()[:500])
np.save('overflowing.npy', np.full((2, 432), 3e38))"
    ))?;
    let cases: &[(&str, &[&str])] = &[
        ("narrow.npy", &["its shape is [9, 431], and frames needs [rows, 432]"]),
        ("turned.npy", &["its shape is [432, 9]"]),
        ("empty.npy", &["no rows"]),
        ("nan.npy", &["row 7, element 30 is NaN; replace it"]),
        ("inf.npy", &["is -inf"]),
        ("huge.npy", &["1e300, which does not fit f32; scale it down"]),
        ("same.npy", &["only 1 of its 64 rows differ", "give more different rows"]),
        ("complex.npy", &["its type is '<c16'", "astype"]),
        ("words.npy", &["astype"]),
        ("objects.npy", &["astype"]),
        ("records.npy", &["astype"]),
        ("cut.npy", &["cut short"]),
        ("twice.npy", &["goes on after its array"]),
        ("false.npy", &["cut short"]),
        ("false.npz", &["of memory"]),
        ("text.npy", &["not a NumPy file"]),
        ("misnamed.npz", &["save the arrays under the names [\"frames\"]"]),
        ("cut.npz", &["damaged .npz"]),
        ("missing.npy", &["missing.npy: cannot read it"]),
        (".", &["cannot read it"]),
    ];
    for (file, expected) in cases {
        sandbox.bench(&format!("world-model --device none --inputs {file}"))?.refuses(expected);
    }
    assert!(sandbox.records().is_empty());

    std::fs::write(sandbox.path().join("y.npy"), "earlier")?;
    let overflow =
        sandbox.bench("eval world-model --engine blas --inputs overflowing.npy --output y.npy")?;
    overflow.refuses(&["a number that f32 cannot hold; scale them down"]);
    assert_eq!(std::fs::read_to_string(sandbox.path().join("y.npy"))?, "earlier");
    Ok(())
}
