//! `--device-memory`.

use bytesize::ByteSize;
use overtake_device::Chosen;
use overtake_measure::Refusal;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct MemoryFlag {
    /// Let opencl use only this much of a device's memory, as in 4GiB or 500MB; weights that do not fit are streamed
    #[arg(long = "device-memory", value_name = "SIZE", value_parser = bytes)]
    pub cap: Option<u64>,
}

impl MemoryFlag {
    /// Comes after the devices' machine files.
    pub fn apply(self, devices: &mut [Chosen]) -> Result<(), Refusal> {
        for Chosen { machine, facts, .. } in devices {
            machine.memory_cap = self.cap;
            *facts = machine.amended(facts).map_err(Refusal)?;
        }
        Ok(())
    }
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().ok().map(|size| size.as_u64()).filter(|&bytes| bytes > 0);
    size.ok_or("give a size, such as 4GiB or 500MB")
}
