# Any other argument of Lightning's Trainer can be added: +trainer.max_epochs=1
accelerator: auto       # auto, cpu or gpu
precision: auto         # auto, bf16-mixed or 32-true
cuda_graphs: auto       # auto, true or false: replay each training step as one CUDA graph
schedule: 1.0           # multiplies the length of every model's training
threads: null           # per job; null leaves it to the libraries
checkpoint_minutes: 10  # the longest wait before the end of an epoch is saved
