defaults: [m2m_vaegan, _self_]

finetune_by_type: true
