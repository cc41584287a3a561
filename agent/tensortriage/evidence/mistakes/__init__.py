"""What a script got wrong in its use of torch, transformers, diffusers or peft, read from the frames."""
