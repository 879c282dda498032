"""The paper's study of what upsampling does to the spectrum."""
