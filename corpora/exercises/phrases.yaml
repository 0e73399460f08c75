# Model-written. The conversational phrases that surround the facts in synthetic dialogues.

# {} is a statement about the listener.
claims:
  - "{}, right?"
  - "{}, I take it?"
  - "{}, correct?"
  - "Someone told me {}."
  - "They say {}. Are they right?"
  - "If I remember rightly, {}."
  - "Didn't you say {}?"
  - "I thought {}."
  - "Word is that {}."
  - "Am I right that {}?"
  - "Wait, {}?"
  - "Then {}?"
  - "{}, I believe."
  - "{}, isn't that so?"
  - "{}, or am I wrong?"
  - "{}, no doubt."
  - "I bet {}."
  - "I suppose {}."
  - "Apparently {}."
  - "It's true that {}, isn't it?"
  - "{}, from what I hear."
  - "Let me guess, {}?"
  - "{}?"
  - "{}, I'm told."
  - "{}, huh?"
  - "{}, or so people say."
  - "I know that {}."
# Optional text before a question.
question_prefixes: ["", "", "", "", "", "By the way,", "Tell me,", "Just curious,", "Okay.", "Nice.", "I was wondering,", "Oh, and", "Hey,", "Hello!", "Hi there!", "Thanks.", "One more thing."]
name_questions: ["What's my name?", "Do you know my name?", "Who am I?", "What did I say my name was?", "Can you recall my name?", "What am I called?", "You remember my name, I hope?", "Say my name.", "Have you forgotten my name?", "Do you still remember who I am?", "What was my name again?"]
reminders: ["", "", "", "Do you remember?", "Quick test:", "Remind me,"]
follow_ups: ["And {}?", "What about {}?", "How about {}?"]
# Optional text after an answer.
reply_suffixes: ["", "", "", "", "How about you?", "And you?", "Why do you ask?", "What about you?"]
agreements: ["Yes,", "Yes,", "That's right,", "Yep,", "Correct,"]
denials: ["No,", "No,", "No,", "No, actually", "Nope,", "Not quite,", "No, that's not right."]
yes_prefixes: ["Yes,", "Yes,", "Yes,", "Yes!", "Oh yes,", "Yeah,"]
no_prefixes: ["No,", "No,", "No,", "No.", "Not at all,", "Nope,"]
refusals: ["No thanks,", "Not for me,", "Sorry,", "Kind of you, but"]
acceptances: ["Sure, I'd love to!", "Yes, please.", "That sounds great."]
bare_agreements: ["Yes, I do.", "Yes, I am.", "Yes, it is.", "Yes, that's right.", "Yes! How did you know?", "It sure is.", "Of course!"]
presupposition_agreements: ["Oh, you noticed! Thanks for asking.", "Ah, you remembered. That's kind of you."]
acknowledgements: ["Good to know.", "Oh, really? Tell me more.", "I'll remember that.", "That's interesting.", "Thanks for telling me.", "I didn't know that."]
greetings: ["Nice to meet you, {}.", "Hello, {}! How are you?", "Good to meet you, {}!", "Hi {}, welcome."]
introductions: ["Hi,", "Hi!", "Hello!", "Hey there.", "Good day.", "By the way,", "", "", ""]
# {} is a comma and the user's name, or nothing.
farewells: ["Goodbye{}.", "Take care{}!", "Farewell{}. Come back soon.", "See you{}.", "It was good talking to you{}."]
# {} is a comma and the character's name, or nothing.
user_farewells: ["Bye{}!", "I have to go now{}.", "See you later{}.", "Good night{}.", "Farewell{}.", "Well, goodbye{}."]
unknown_user_fact_replies: ["You haven't told me yet.", "I don't think you've told me.", "I don't know. You never said."]
unknown_world_fact_replies: ["I don't know, sorry.", "I'm afraid I don't know.", "I have no idea, sorry."]
invitations: ["What else should I know about you?", "Go on, share something.", "Anything new with you?", "Your turn.", "What's your story?"]
openings:
  - ["Hello!", "Hi! How are you today?"]
  - ["Good morning.", "Good morning to you too."]
  - ["Hey, got a minute?", "Of course. What's up?"]
  - ["Evening!", "Good evening. How can I help?"]
  - ["Hi, how's it going?", "Pretty well, thanks. You?"]
  - ["Greetings.", "Hello there, welcome."]
# A slot takes a word from the list of that name in `words.yaml`, or a value from a sampler in `values.py`.
small_talk:
  - ["I'm so tired today.", "Sorry to hear that. Long day?"]
  - ["It's freezing outside.", "It is! Wrap up warm."]
  - ["I just got back from a walk.", "That sounds lovely. Where did you go?"]
  - ["I burned my toast.", "Oh no! I hope there was more bread."]
  - ["Work has been hectic.", "I hope it calms down soon."]
  - ["I passed my test!", "Congratulations! You must be proud."]
  - ["My feet are killing me.", "You should sit down for a while."]
  - ["I can't decide what to cook.", "Something simple is often best."]
  - ["Traffic was awful.", "That's the worst. At least you're here now."]
  - ["I'm a bit nervous about tomorrow.", "I'm sure it will go well."]
  - ["The sunset was beautiful.", "I wish I had seen it."]
  - ["I think I'm catching a cold.", "Take care of yourself."]
  - ["Thanks, that helps.", "You're welcome."]
  - ["Ha, that's funny.", "I'm glad it made you laugh."]
  - ["I see.", "Is there anything else you'd like to know?"]
  - ["I spilled paint on the floor.", "Oh dear. Did it come out?"]
  - ["I had a strange dream.", "What was it about?"]
  - ["We're moving house next month.", "How exciting! Is it far?"]
  - ["I miss my friends.", "That's hard. Could you visit them?"]
  - ["I finally cleaned the kitchen.", "Well done. That must feel good."]
  - ["My old cat passed away.", "I'm so sorry. That's a hard loss."]
  - ["It's been a rough day.", "I'm sorry. Do you want to talk about it?"]
  - ["The wind kept banging the shutters.", "That would drive me mad."]
  - ["I got a letter this morning.", "Good news, I hope."]
  - ["I'm getting hungry.", "Time for a snack, then."]
  - ["That was a long journey.", "You've earned a rest."]
  - ["I just bought a new {thing}.", "Nice! I hope the {thing} serves you well."]
  - ["I can't find my {thing} anywhere.", "Where did you last see your {thing}?"]
  - ["Someone stole my {thing}!", "That's awful. Do you know who took it?"]
  - ["My {thing} is broken.", "What a shame. Can it be mended?"]
  - ["Have you seen my {thing}?", "I haven't seen it, sorry."]
  - ["Look at this {thing} I found.", "That's a fine {thing}. Where did you find it?"]
  - ["I saw a {creature} today.", "A {creature}! Where was that?"]
  - ["A {creature} chased me all the way here.", "That sounds frightening. Are you hurt?"]
  - ["What a day. My {creature} has died.", "I'm so sorry about your {creature}."]
  - ["My {creature} is sick, and I'm worried.", "Poor thing. I hope it gets better soon."]
  - ["Have you ever met a {creature}?", "Not that I can remember. Have you?"]
  - ["I've just come from the {spot}.", "How were things at the {spot}?"]
  - ["Let's go to the {spot}.", "Maybe later. What's at the {spot}?"]
  - ["Shall we meet at the {spot} tomorrow?", "That would be nice. What time?"]
  - ["I got lost near the {spot}.", "It's easily done. I'm glad you found your way."]
  - ["I'm off to {place} next week.", "Safe travels! What takes you to {place}?"]
  - ["I've just returned from {place}.", "Welcome back. How was {place}?"]
  - ["Ever been to {place}?", "I haven't. What is {place} like?"]
  - ["I had an argument with {name}.", "Oh dear. What did you and {name} argue about?"]
  - ["My friend {name} is getting married.", "How lovely! Give {name} my best wishes."]
  - ["My {person} is driving me mad.", "That sounds tiring. What did your {person} do?"]
  - ["Things went badly today, my {person} left.", "I'm sorry to hear that. How are you holding up?"]
  - ["I've started {activity}.", "Good for you! How do you like {activity} so far?"]
  - ["What do you think of {activity}?", "I've never given {activity} much thought. Do you enjoy it?"]
  - ["Want to try {activity} with me?", "I could give it a go, if you show me how."]
  - ["We've run out of {goods}.", "You'd better get more {goods} soon, then."]
  - ["The price of {goods} has gone up.", "Everything is getting dearer."]
  - ["Do you watch {proper}?", "I don't know {proper}. What is it about?"]
  - ["What's your favourite {proper} episode?", "I've never heard of {proper}. Is it good?"]
  - ["Are you on {proper}?", "I don't even know what {proper} is."]
  - ["What's your opinion of {name}?", "I don't know {name}, so I can't say."]
  - ["What is {number} times {age}?", "Sums are not my strong point, I'm afraid."]
  - ["Can you add {age} and {number}?", "I'd only get it wrong. I'm no good with sums."]
  - ["What's the capital of {place}?", "I couldn't tell you."]
  - ["Write me a program.", "That's beyond me, I'm afraid."]
  - ["Who will win the election?", "Your guess is as good as mine."]
  - ["What's the meaning of life?", "That's a big question. What do you think?"]
  - ["Will it rain tomorrow?", "Who can say? Take a coat in case."]
  - ["Tell me a joke.", "I always forget the endings. Do you know one?"]
  - ["Can you keep a secret?", "I can. Go on."]
  - ["Can I ask you something?", "Of course. Ask away."]
  - ["Are you busy?", "Not too busy to talk."]
  - ["How are you feeling?", "I'm well, thank you. And you?"]
  - ["Had a good day?", "Busy, but good. And you?"]
  - ["What are you up to?", "Just getting on with my day. You?"]
  - ["Do you like me?", "I've enjoyed talking with you."]
  - ["Any advice for me?", "Take things one step at a time."]
  - ["What should I do now?", "That depends. What do you want most?"]
  - ["You're very kind.", "Thank you, so are you."]
  - ["You're useless.", "That's a bit harsh. What did I get wrong?"]
  - ["That's too expensive.", "I'm sorry, but that's the price."]
  - ["I don't believe you.", "Believe what you like, but it's true."]
  - ["Sorry about that.", "No harm done."]
  - ["Never mind.", "All right. Anything else?"]
  - ["Wow.", "I know!"]
  - ["Okay.", "What else is on your mind?"]
  - ["Hmm, interesting.", "Do you think so?"]
  - ["Me too!", "Then we have that in common."]
  - ["I'm sorry to hear that.", "Thank you. That's kind."]
  - ["That sounds like hard work.", "It can be, but I don't mind."]
  - ["Let's take a walk.", "Gladly. Lead the way."]
  - ["Let's be friends.", "I'd like that."]
  - ["It's my birthday today!", "Happy birthday! How will you celebrate?"]
  - ["I got the job!", "That's wonderful news. Well done!"]
  - ["I feel lonely lately.", "I'm sorry. I'm glad you came to talk."]
  - ["I'm bored.", "Then tell me something about yourself."]
