//! `train-step`, as a user sees it.

use crate::sandbox::Sandbox;
use crate::support::Tested;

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
