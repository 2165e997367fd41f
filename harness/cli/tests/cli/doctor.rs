//! `bench doctor`. `profiles.rs` has it on drivers that refuse kernels.

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, python};

#[test]
fn a_peers_complaint_is_shown_without_the_users_name_or_folders() -> Tested {
    let sandbox = Sandbox::new()?;
    let complaint = "raise ModuleNotFoundError(name='/home/kim/secret/torch for kim')";
    sandbox.write("hiding/torch.py", complaint)?;
    let mut command = sandbox.command(BENCH, "doctor --device none");
    command.env("OVERTAKE_PYTHON", python()).env("PYTHONPATH", "hiding").env("USER", "kim");
    let page = Ran::of(&mut command)?.exits(0).stdout;
    assert_says(&page, "note torch-cpu: its Python lacks …torch for [name]; install that");
    assert!(!page.contains("kim") && !page.contains("secret"), "{page}");
    assert_says(&page, "ok numpy: NumPy");
    assert_says(&page, "ok blas: answered rightly");
    assert_eq!(page.contains("debug build"), cfg!(debug_assertions));
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_driver_it_fails_and_names_the_remedy() -> Tested {
    let sandbox = Sandbox::new()?;
    let mut command = sandbox.command(BENCH, "doctor");
    let page = Ran::of(command.env("OCL_ICD_VENDORS", sandbox.path()))?.exits(1).stdout;
    assert_says(&page, "FAILED There is no device. Install the card's OpenCL driver.");
    assert_says(&page, "1 check failed");
    sandbox.bench("doctor --device opencl:99")?.refuses(&["there is only opencl:0"]);
    Ok(())
}
