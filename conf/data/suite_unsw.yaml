defaults: [unswnb15, _suite]
