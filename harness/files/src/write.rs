//! Writing arrays and pictures.

use std::io::{self, Seek, Write};

use npyz::WriterBuilder;
use overtake_array::{Array, DType, Picture};
use safetensors::tensor::{Dtype, TensorView};

pub fn write_npy(file: impl Write, array: &Array) -> io::Result<()> {
    fn typed<T: npyz::AutoSerialize + Copy>(
        file: impl Write,
        shape: &[usize],
        values: &[T],
    ) -> io::Result<()> {
        let shape: Vec<u64> = shape.iter().map(|&axis| axis as u64).collect();
        let options = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape);
        let mut writer = options.writer(file).begin_nd()?;
        writer.extend(values.iter().copied())?;
        writer.finish()
    }
    match array.dtype() {
        DType::Float => typed(file, array.shape(), array.floats()),
        DType::Int => typed(file, array.shape(), array.ints()),
        DType::Half => typed::<half::f16>(file, array.shape(), bytemuck::cast_slice(array.bytes())),
        DType::Double => typed::<f64>(file, array.shape(), bytemuck::cast_slice(array.bytes())),
        DType::U8 => typed(file, array.shape(), array.bytes()),
        DType::I8 => typed::<i8>(file, array.shape(), bytemuck::cast_slice(array.bytes())),
        DType::I32 => typed::<i32>(file, array.shape(), bytemuck::cast_slice(array.bytes())),
        DType::Bool => {
            typed(file, array.shape(), &Vec::from_iter(array.whole_numbers().map(|n| n != 0)))
        }
        packed => Err(io::Error::other(format!("NumPy has no {packed}"))),
    }
}

pub fn write_npz<'a>(
    file: impl Write + Seek,
    arrays: impl Iterator<Item = (&'a str, &'a Array)>,
) -> io::Result<()> {
    let mut archive = zip::ZipWriter::new(file);
    for (name, array) in arrays {
        let options = zip::write::SimpleFileOptions::default().large_file(true);
        archive.start_file(format!("{name}.npy"), options)?;
        write_npy(&mut archive, array)?;
    }
    Ok(archive.finish().map(drop)?)
}

/// Its metadata has the `format` that transformers asks for.
pub fn write_safetensors<'a>(
    mut file: impl Write,
    arrays: impl Iterator<Item = (&'a str, &'a Array)>,
) -> io::Result<()> {
    let views = arrays.map(|(name, array)| {
        let dtype = match array.dtype() {
            DType::Float => Dtype::F32,
            DType::Int => Dtype::I64,
            DType::Half => Dtype::F16,
            DType::Double => Dtype::F64,
            packed => return Err(io::Error::other(format!("safetensors has no {packed}"))),
        };
        Ok((
            name,
            TensorView::new(dtype, array.shape().to_vec(), array.bytes())
                .map_err(io::Error::other)?,
        ))
    });
    let views = views.collect::<io::Result<Vec<_>>>()?;
    let metadata = [("format".to_owned(), "pt".to_owned())].into();
    file.write_all(&safetensors::serialize(views, Some(metadata)).map_err(io::Error::other)?)
}

pub fn write_png(file: impl Write, picture: &Picture) -> io::Result<()> {
    let height = picture.pixels.len() / picture.width.max(1);
    let mut encoder = png::Encoder::new(file, picture.width as u32, height as u32);
    encoder.set_color(png::ColorType::Grayscale);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&picture.pixels)?;
    Ok(writer.finish()?)
}
