# Table 7.
defaults: [m2m_vaegan, _self_]

encoding: vgm
pretrain_epochs: 500
pretrain_batch_size: 300
finetune_rows: null
finetune_epochs: 100
finetune_batch_size: 250
critic_steps: 5
learning_rate: 1.0e-5
keep_relations: false
