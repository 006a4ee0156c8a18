defaults: [nfbotiot, _suite, _self_]

rare: [Reconnaissance, Theft]
