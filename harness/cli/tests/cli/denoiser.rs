//! `bench denoiser`.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says, script};

#[test]
fn it_samples_by_the_published_steps() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy("np.save('x', np.random.default_rng(1).standard_normal((9, 100), 'f4'))")?;
    sandbox.bench("eval denoiser --inputs x.npy --output y.npy")?.exits(0);
    sandbox.numpy(&format!(
        "from models import *\nassert_close('y.npy', denoise(load_tensors({:?}), np.load('x.npy')))",
        script("workloads/src/denoiser/weights.safetensors")
    ))
}

#[test]
fn a_run_prints_the_quality_and_saves_the_pictures_beside_its_record() -> Tested {
    let sandbox = Sandbox::new()?;
    let ran = sandbox.bench("denoiser --batch 1 --engines blas --rounds 1")?.exits(0);
    assert_says(&ran.stdout, "Score on blas: 91 of 128 pictures have 8 to 40 pixels on.");
    let sheet = std::fs::read(sandbox.records()[0].with_extension("png"))?;
    // The header holds the width and the height.
    assert!(sheet.starts_with(b"\x89PNG"));
    assert_eq!(sheet[16..24], [902u32.to_be_bytes(), 454u32.to_be_bytes()].concat());

    sandbox.bench("eval denoiser --engine blas --output sheet.png")?.exits(0);
    assert!(std::fs::read(sandbox.path().join("sheet.png"))?.starts_with(&sheet[..24]));
    sandbox.bench("eval world-model --batch 1 --output no.png")?.refuses(&["makes no pictures"]);
    assert!(!sandbox.path().join("no.png").exists());
    Ok(())
}

#[test]
fn its_twenty_stages_need_three_kernels_apart_and_one_in_a_chain() -> Tested {
    let sandbox = Sandbox::new()?;
    let sources = |arguments: &str| -> Tested<(usize, usize)> {
        let text = sandbox.bench(&format!("kernel denoiser {arguments}"))?.exits(0).stdout;
        let each = text.split("\n// ==== Stage").filter_map(|stage| stage.split_once("#ifndef"));
        let all: Vec<&str> = each.map(|(_, source)| source).collect();
        Ok((all.len(), all.iter().collect::<std::collections::BTreeSet<_>>().len()))
    };
    // With no local memory there is no chain.
    sandbox.write(
        "machines/box.toml",
        "format = 'overtake-machine'\nversion = 1\nfacts.local_bytes = 0",
    )?;
    assert_eq!([sources("--machine box")?, sources("--device none")?], [(20, 3), (1, 1)]);
    Ok(())
}
