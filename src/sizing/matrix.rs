//! The variables that name a wheel in a build matrix.

use super::{
    facts::{Facts, Stated},
    variable::Variable,
};
use crate::{cuda::python::Python, failure::refuse, version::Version};
use anyhow::Result;

/// NVIDIA's images state their versions in the environment, and those name the wheel.
pub fn matrix(stated: &Stated, facts: &Facts) -> Result<Vec<Variable>> {
    let from_image = |name: &str| facts.inherited.0.get(name).map(|value| value.trim());
    let cuda = stated
        .cuda
        .or_else(|| from_image("CUDA_VERSION")?.parse().ok())
        .or(facts.toolkit.as_ref().map(|toolkit| toolkit.version));
    let Some(cuda): Option<Version> = cuda.or(facts.torch_cuda) else {
        refuse!(
            "--matrix needs a CUDA version, and finds no CUDA_VERSION or nvcc; run it inside the build's container, or pass --cuda"
        );
    };
    let Some(python) = facts
        .python
        .clone()
        .or_else(|| Python::detect(&facts.build.python))
        .filter(|python| python.torch.is_some())
    else {
        refuse!(
            "--matrix needs the build's Python with torch in it; run it inside the build's container or virtual environment"
        );
    };
    let image_torch =
        from_image("NVIDIA_PYTORCH_VERSION").filter(|_| stated.torch.is_none()).map(str::to_owned);
    let torch = image_torch
        .or_else(|| facts.torch.or(python.torch).map(|version| version.to_string()))
        .unwrap_or_default();
    let abi = if python.cxx11_abi()? { "TRUE" } else { "FALSE" };
    Ok(vec![
        Variable::stated("MATRIX_CUDA_VERSION", cuda.packed(), format!("CUDA {cuda}")),
        Variable::stated("WHEEL_CUDA_VERSION", cuda.0, format!("the major version of CUDA {cuda}")),
        Variable::stated(
            "MATRIX_TORCH_VERSION",
            torch,
            "the image's NVIDIA_PYTORCH_VERSION, or else torch's version",
        ),
        Variable::stated(
            "MATRIX_PYTHON_VERSION",
            python.version.packed(),
            format!("Python {}", python.version),
        ),
        Variable::stated("CXX11_ABI", abi, "as torch was built"),
    ])
}
