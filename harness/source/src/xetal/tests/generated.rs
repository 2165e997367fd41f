//! Seeded random functions. Lowered for an unknown input and run on an engine, each must give what the
//! host computes when it knows that input.

use std::error::Error;

use overtake_array::{
    Array, DType, DeviceKind, Engine, HostMemory, Precision, SplitMix64, Workload,
};
use overtake_baselines::{Blas, Evaluator};
use overtake_opencl::OpenCl;

use super::{Budget, Folder, Function, Tested, batch};
use crate::testing::rounds;
use crate::xetal::arrays::{self, layout, real, spaced};

/// `$` is an earlier value, `#` a small number, and `%` an axis. Every step keeps values small and whole.
const STEPS: [&str; 40] = [
    "$ + $",
    "$ - #",
    "$ * 1 m_in $ m_ax -1",
    "$ m_ax $",
    "n_eg $",
    "a_bs $",
    "T $ < $",
    "T $ != #",
    "T n_ot ($ > 0) & $ <= 2",
    "(2 m_in a_bs $)^2",
    "'+ r_/_% $",
    "'m_ax r_/_% $",
    "'m_in r_/ $",
    "'- r_/_% $",
    "'+ r_/_12 $",
    "# t_ake_% $",
    "# d_rop_% $",
    "# o_-_% $",
    "-1 0 1 o_-_% $",
    "# # o_-_12 $",
    "1 d_rop_3 -1 d_rop_4 0 1 o_-_12 $",
    "r_ev_% $",
    "o_\\ $",
    "o_\\_23 $",
    "2 3 1 t_ranspose $",
    "r_avel_% $",
    "f_irst_% $",
    "2 1 2 s_elect_% $",
    "1 2 r_eplicate_% $",
    "(1 + f_loor 1 m_in a_bs $) s_elect $",
    "2 3 r_eshape $",
    "(2 c_at s_hape $) r_eshape $",
    "$ c_at_% $",
    "$ c_at #",
    "$ 'l_eft t_able 1 2",
    "1 2 3 'r_ight t_able $",
    "$ '- t_able $",
    "$ '+ '* i_nner o_\\ $",
    "$ 'm_ax '+ i_nner $",
    "'{ _r < 1 ? n_eg _r; _r - 2 } e_ach $",
];

const FEW_ITEMS: Budget = Budget::new(100_000, 20_000);

/// A function's body, grown by steps that the host accepts for this input.
fn body(
    folder: &Folder,
    input: &str,
    float: bool,
    random: &mut SplitMix64,
) -> Tested<(String, String)> {
    let mut lines = String::new();
    let mut count = 1;
    let mut printed = String::new();
    while count < 7 {
        let step = STEPS[random.below(STEPS.len())].replace('T', if float { "f_loat" } else { "" });
        let mut first = true;
        let filled = step.chars().map(|c| match c {
            '$' if std::mem::take(&mut first) => format!("a{}", count - 1),
            '$' => format!("a{}", count - 1 - random.below(2 * count).saturating_sub(count)),
            '#' => (random.below(7) as i64 - 3).to_string(),
            '%' => (1 + random.below(3)).to_string(),
            _ => c.to_string(),
        });
        let longer = format!("{lines}a{count} := {}\n", filled.collect::<String>());
        // Only the host formats, so this is its result and not the array program's.
        let probe = format!("a0 := {input}\n{longer}f_ormat a{count}\ns_hape a{count}");
        match folder.script(probe, FEW_ITEMS) {
            Ok((text, _)) if !text.starts_with('\n') && text.len() < 2000 => {
                lines = longer;
                count += 1;
                printed = text;
            }
            _ => {}
        }
    }
    Ok((format!("{lines}a{}", count - 1), printed))
}

#[test]
fn the_evaluator_and_blas_agree_with_the_host() -> Tested {
    agree(&mut [&mut Evaluator::default(), &mut Blas::default()], 300)
}

#[test]
fn opencl_agrees_with_the_host() -> Tested {
    let open = || {
        let card =
            overtake_opencl::devices()?.iter().position(|device| device.kind == DeviceKind::Gpu);
        Ok::<_, Box<dyn Error>>(OpenCl::new(card.unwrap_or(0), HostMemory::Pageable)?)
    };
    agree(&mut [&mut open().map_err(|error| error.to_string())?], 12)
}

fn run(
    engine: &mut dyn Engine,
    function: &Function,
    input: &Array,
) -> Result<Array, Box<dyn Error>> {
    let point = batch(input.shape()[0] as u64);
    let program = function.program(&point)?;
    let residents = function.residents(&point)?;
    let residents: Vec<&[u8]> = residents.iter().map(Array::bytes).collect();
    let schedules = engine.schedules(&program);
    let mut session = engine.open(&program, &residents, &schedules[0])?;
    session.input(0).copy_from_slice(input.bytes());
    session.call()?;
    let port = &program.outputs()[0];
    Ok(Array::from_bytes(port.dtype, &port.shape, session.output(0)))
}

fn agree(engines: &mut [&mut dyn Engine], cases: u64) -> Tested {
    let folder = Folder::new()?;
    let mut compared = 0;
    for seed in rounds(cases) {
        let mut random = SplitMix64::new(seed);
        let float = seed % 2 == 0;
        let shape: Vec<usize> = (0..1 + random.below(3)).map(|_| 1 + random.below(4)).collect();
        let items: Vec<i64> =
            (0..shape.iter().product()).map(|_| random.below(9) as i64 - 4).collect();
        let literal = format!(
            "{} {} r_eshape {}",
            if float { "f_loat" } else { "" },
            spaced(&shape),
            spaced(&items)
        );
        let (body, expected) = body(&folder, &literal, float, &mut random)?;

        let declared = format!(
            "a0={}[{}]",
            if float { "f32" } else { "i64" },
            spaced(&shape).replace(' ', ",")
        );
        let function =
            folder.function(&format!("u:f_ := {{ a0 ->\n{body}\n}}"), &declared, Precision::F32)?;
        let mut input = Array::zeros(if float { DType::Float } else { DType::Int }, &shape);
        input.convert_from(&Array::from_ints(&shape, &items)).map_err(|x| x.to_string())?;
        if function
            .program(&batch(shape[0] as u64))
            .is_err_and(|e| e.to_string().contains("depends on no input"))
        {
            continue;
        }
        let words = |text: &str| {
            text.replace("-0.0", "0.0").split_whitespace().collect::<Vec<_>>().join(" ")
        };
        for engine in &mut *engines {
            let output =
                run(*engine, &function, &input).map_err(|e| format!("seed {seed}: {e}\n{body}"))?;
            let output = arrays::Array::stored(&output);
            let text = layout(&output, real).map_err(|fault| fault.message)?;
            let found = words(&format!("{text} {}", spaced(&output.shape)));
            assert_eq!(found, words(&expected), "seed {seed}\n{body}");
        }
        compared += 1;
    }
    assert!(compared > rounds(cases).end * 3 / 4, "{compared}");
    Ok(())
}
