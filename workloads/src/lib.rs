//! The built-in workloads. A new one is a module here, and a line in [`all`].

mod attention;
mod cnn;
mod decode;
mod denoiser;
mod experts;
mod gpt;
mod gpt2;
mod matmul;
mod memory;
mod retrieval;
mod sizes;
mod small;
mod train_step;
mod weights;
mod world_model;

use overtake_array::Workload;

pub fn all() -> Vec<Box<dyn Workload>> {
    let mut all: Vec<Box<dyn Workload>> = vec![
        Box::new(world_model::WorldModel),
        Box::new(denoiser::Denoiser),
        Box::new(retrieval::Retrieval::default()),
        Box::new(gpt::Gpt),
        Box::new(gpt2::Gpt2::default()),
        Box::new(train_step::TrainStep),
        Box::new(cnn::Cnn),
        Box::new(memory::Memory),
        Box::new(experts::Experts),
        Box::new(decode::Decode::default()),
        Box::new(matmul::Matmul),
    ];
    all.extend(small::ALL.map(|small| Box::new(small) as Box<dyn Workload>));
    all
}
