# Model-written. Each topic is a type of fact that a character can know.
#
#   facts              Statement templates. {} is the value, and {key} distinguishes several facts of one topic. Any other
#                      slot, such as {thing}, takes a word from that list in `words.yaml`, fixed for the whole fact.
#   keys               The values of {key}. In a key with two forms, such as `stole/steal`, {question_key} is the second.
#   questions          Questions that ask for the value.
#   leading_questions  Yes/no questions that suggest a value.
#   presuppositions    Remarks that assume a value without asking for it.
#   negations          Statements that deny the fact, with the same value.
#   offers             Proposals that the fact rules out.
#   answered_yes       Neutral questions to which the fact implies a yes.
#   answered_no        Neutral questions to which the fact implies a no.
#   values             Comma-separated words, a $list in `words.yaml`, or a key of `VALUE_SAMPLERS` in `values.py`.
#   is_exclusive       True if the questions omit the key, so that a character has at most one fact of this topic.
#   is_world_fact      True if the fact is not about the speaker, so that "I don't know" is a valid answer.
#   weight             The relative sampling probability. The default is 1.

- facts: ["My name is {}.", "I'm {}.", "I'm called {}.", "People call me {}.", "I go by {}.", "I am {}.", "My name's {}."]
  questions: ["What's your name?", "Who are you?", "What should I call you?", "What is your name?", "Who am I talking to?", "Introduce yourself.", "And you are?", "I didn't catch your name."]
  leading_questions: ["Are you {}?", "Is your name {}?"]
  values: $name
  weight: 5
- facts: ["I make my living as a {}.", "I'm a {} by trade.", "My job is being a {}.", "I've been a {} for years.", "I'm the {} around here.", "I'm employed as a {}."]
  questions: ["What's your job?", "What do you do for a living?", "What line of business are you in?", "What pays your bills?", "What's your profession?", "What do you do?", "How do you make ends meet?", "Tell me about your work.", "What's your trade?"]
  leading_questions: ["Are you a {}?", "Aren't you a {}?", "Are you still a {}?"]
  answered_yes: ["Do you work?", "Do you have a job?", "Are you employed?"]
  answered_no: ["Are you out of work?", "Are you unemployed?"]
  values: baker, dentist, plumber, librarian, pilot, florist, locksmith, vet, lawyer, miner, glazier, midwife, sailor, jeweler, architect, beekeeper, translator, electrician, potter, ranger, cobbler, optician, roofer, cartographer, falconer
  weight: 3
- facts: ["My age is {}.", "I'm {} this year.", "I was {} on my last birthday."]
  questions: ["How old are you?", "What's your age?", "What age are you now?", "How many birthdays have you seen?", "You look young. Are you?"]
  leading_questions: ["Are you {}?", "Aren't you {} by now?"]
  values: $age
  weight: 2
- facts: ["I have a house in {}.", "I'm based in {}.", "I've settled in {}."]
  questions: ["Where do you live?", "Which city are you in these days?", "Where's your house?", "Whereabouts are you based?", "Where should I send your post?", "Which part of the world are you in?"]
  leading_questions: ["Do you live in {}?", "Is your place in {}?", "Are you still in {}?"]
  values: $place
  weight: 2
- facts: ["I was born in {}.", "I come from {}.", "I grew up in {}."]
  questions: ["Where are you from?", "Where were you born?", "Where did you grow up?", "What's your hometown?", "You don't sound local."]
  leading_questions: ["Are you from {}?", "Were you born in {}?", "Did you grow up in {}?"]
  values: $place
- facts: ["I keep a {}.", "I share my house with a {}.", "I look after a pet {}."]
  questions: ["What animal do you keep?", "What kind of pet have you got?", "Is there a creature in your life?", "Describe your pet."]
  leading_questions: ["Do you have a {}?", "Is your pet a {}?"]
  presuppositions: ["Is your {} keeping well?", "How's that {} of yours?", "Did you feed your {} today?"]
  answered_yes: ["Do you have any pets?", "Do you have a pet?", "Do you keep animals?", "Got pets?", "Do you own an animal?"]
  values: rabbit, parrot, hamster, tortoise, gecko, pony, poodle, kitten, iguana, donkey, chinchilla, beagle, duck, newt, lamb
  weight: 2
- facts: ["I could eat {} every day.", "My top meal is {}.", "Nothing tastes better to me than {}."]
  questions: ["What do you like to eat?", "What's the best food, for you?", "What would you pick for dinner?", "What should I cook for you?", "Name your ideal supper."]
  leading_questions: ["Is {} your top meal?", "Do you like {} more than any other food?"]
  answered_yes: ["Do you like {}?", "Do you eat {}?"]
  answered_no: ["Do you hate {}?"]
  values: lasagna, curry, sushi, goulash, dumplings, chili, moussaka, pancakes, chowder, tacos, borscht, gnocchi, roast lamb
- facts: ["My {key} is {}.", "I have a {} {key}."]
  keys: car, coat, front door, bike, hat, sofa, cloak, boat
  questions: ["What color is your {key}?", "Which color is that {key} of yours?"]
  leading_questions: ["Is your {key} {}?", "Isn't your {key} {}?"]
  values: red, blue, green, yellow, white, brown, teal, purple, gray, gold, crimson, beige
  weight: 2
- facts: ["My {key} is called {}.", "My {key}'s name is {}.", "I have a {key} named {}.", "My {key} is {}."]
  keys: sister, brother, mother, father, son, daughter, wife, husband, boss, best friend, cousin, partner, grandmother, teacher, niece, assistant, rival
  questions: ["What's your {key} called?", "What is your {key}'s name?", "Who is your {key}?", "Tell me about your {key}.", "Do you have a {key}?"]
  leading_questions: ["Is your {key} called {}?", "Is {} your {key}?", "Your {key} is {}, no?"]
  presuppositions: ["Give my regards to your {key} {}."]
  answered_yes: ["Do you have a {key}?", "Have you got a {key}?"]
  values: $name
  weight: 5
- facts: ["My {key} is called {}.", "I named my {key} {}.", "My {key}'s name is {}."]
  keys: dog, cat, horse, ship, band, shop, robot, bow, farm, owl
  questions: ["What's your {key} called?", "Does your {key} have a name?", "What did you name your {key}?"]
  leading_questions: ["Is your {key} named {}?"]
  values: $name
  weight: 3
- facts: ["My {key} is {} years old.", "My {key} is {}."]
  keys: sister, brother, son, daughter, father, mother, nephew, grandfather
  questions: ["How old is your {key}?", "What age is your {key}?"]
  leading_questions: ["Is your {key} {}?"]
  values: $age
- facts: ["My {key} is a {}.", "My {key} earns a living as a {}."]
  keys: sister, brother, mother, father, wife, husband, aunt, roommate
  questions: ["What does your {key} do?", "What's your {key}'s job?"]
  leading_questions: ["Is your {key} a {}?"]
  values: nurse, judge, farmer, chef, soldier, painter, banker, priest, mechanic, fisherman, clerk, chemist, weaver, pilot
  weight: 2
- facts: ["My {key} lives in {}.", "My {key} moved to {}."]
  keys: sister, brother, mother, father, son, daughter, aunt, oldest friend
  questions: ["Where does your {key} live?", "Where is your {key} now?"]
  leading_questions: ["Does your {key} live in {}?", "Is your {key} in {}?"]
  values: $place
- facts: ["My {key} died in {}.", "I lost my {key} in {}.", "My {key} {name} was killed at {place} in {}."]
  keys: wife, father, mother, brother, grandfather, partner
  questions: ["When did you lose your {key}?", "What happened to your {key}?"]
  leading_questions: ["Did your {key} die in {}?"]
  negations: ["My {key} is at home right now.", "My {key} is alive and well.", "My {key} is coming over tonight.", "My {key} is over at the {spot} today."]
  values: $year
- facts: ["I have {} {key}.", "I've got {} {key}."]
  keys: children, brothers, sisters, cats, tattoos, grandchildren, employees, chickens, guitars
  questions: ["How many {key} do you have?", "Do you have any {key}?"]
  leading_questions: ["Do you have {} {key}?"]
  negations: ["I have no {key}.", "I don't have any {key}."]
  answered_yes: ["Do you have {key}?", "Do you have any {key}?", "Got any {key}?"]
  values: two, three, four, five, six, seven, nine, 2, 3, 4, 5, 8, 11
  weight: 2
- facts: ["I drive a {}.", "My car is a {}.", "I get around in a {}."]
  questions: ["What do you drive?", "What car do you have?", "How do you get around?"]
  leading_questions: ["Do you drive a {}?", "Is your car a {}?"]
  presuppositions: ["How is your {} running?", "Can I borrow your {}?"]
  negations: ["I don't have a car."]
  answered_yes: ["Do you drive?", "Do you have a car?", "Can you drive?"]
  values: Volvo, Honda, Jeep, Fiat, Subaru, Tesla, pickup, minivan, Skoda, Buick, Mazda, camper
- facts: ["I play the {}.", "My instrument is the {}."]
  questions: ["Do you play an instrument?", "What instrument do you play?", "Are you musical?", "Could you give us a tune?"]
  leading_questions: ["Do you play the {}?", "You play the {}, don't you?", "You're a {} player, aren't you?"]
  presuppositions: ["How is the {} practice going?"]
  answered_yes: ["Do you play an instrument?", "Are you musical?", "Do you like music?"]
  values: cello, flute, drums, violin, harp, trumpet, piano, oboe, accordion, lute, ukulele, tuba
- facts: ["My sport is {}.", "I play {} twice a week.", "I'm on a {} team."]
  questions: ["Do you play any sports?", "Which sport are you into?", "What do you do to stay fit?"]
  leading_questions: ["Do you play {}?", "Is {} your sport?"]
  answered_yes: ["Do you play any sports?", "Are you sporty?", "Do you like {}?", "Do you exercise?"]
  answered_no: ["Do you hate {}?"]
  values: tennis, rugby, hockey, cricket, volleyball, squash, soccer, lacrosse, badminton, handball, golf
- facts: ["I speak {}.", "My second language is {}.", "I'm fluent in {}."]
  questions: ["What languages do you speak?", "Do you know another language?"]
  leading_questions: ["Do you speak {}?", "Are you fluent in {}?", "You know {}, don't you?"]
  answered_yes: ["Do you know another language?", "Do you understand {}?"]
  values: French, Korean, Polish, Swahili, Welsh, Hindi, Greek, Dutch, Turkish, Elvish, Finnish, Tagalog
- facts: ["I studied {}.", "I have a degree in {}.", "My major was {}."]
  questions: ["What did you study?", "What's your degree in?", "What was your subject at college?"]
  leading_questions: ["Did you study {}?", "Is your degree in {}?", "You studied {}, didn't you?"]
  answered_yes: ["Did you go to college?", "Do you know anything about {}?"]
  values: history, geology, law, physics, botany, nursing, economics, philosophy, alchemy, drama, math, linguistics
- facts: ["I always drink {}.", "My usual drink is {}.", "I start the day with {}."]
  questions: ["What do you like to drink?", "What can I get you to drink?", "What's your usual drink?"]
  leading_questions: ["Is {} your usual drink?", "Do you always drink {}?"]
  answered_yes: ["Do you like {}?", "Do you drink {}?"]
  answered_no: ["Do you avoid {}?"]
  values: green tea, black coffee, cocoa, lemonade, cider, milk, espresso, ginger beer, mead, apple juice
- facts: ["I'm allergic to {}.", "I have an allergy to {}."]
  questions: ["Do you have any allergies?", "What are you allergic to?", "Is there anything that makes you ill?"]
  leading_questions: ["Are you allergic to {}?"]
  negations: ["I have no allergies."]
  offers: ["I've brought you some {}."]
  answered_yes: ["Do you have any allergies?", "Are you allergic to anything?"]
  answered_no: ["Are you fine with {}?"]
  values: peanuts, pollen, shellfish, wool, bees, eggs, dust, strawberries, penicillin, sesame
- facts: ["I can't stand {}.", "I hate {}.", "I really dislike {}."]
  questions: ["Is there anything you can't stand?", "What do you hate?", "What annoys you most?"]
  leading_questions: ["Do you hate {}?"]
  negations: ["I love {}.", "I really enjoy {}.", "I'm a big fan of {}."]
  answered_yes: ["Do you dislike {}?"]
  answered_no: ["Do you like {}?", "Do you love {}?", "Do you enjoy {}?"]
  values: olives, crowds, winter, liars, mushrooms, flying, gossip, spiders, mornings, cabbage, politics, sorcery, shopping, noise
  weight: 2
- facts: ["I love {}.", "I'm crazy about {}.", "My great passion is {}."]
  questions: ["What's your passion?", "What do you love doing?", "What do you do for fun?", "Any hobbies?"]
  leading_questions: ["Is {} your passion?"]
  negations: ["I hate {}.", "I don't like {}.", "I can't stand {}."]
  answered_yes: ["Do you like {}?", "Do you enjoy {}?", "Do you have a hobby?"]
  answered_no: ["Do you hate {}?"]
  values: sailing, pottery, baking, birdwatching, archery, running, photography, woodwork, astronomy, cycling, origami, climbing
  weight: 2
- facts: ["I don't trust {}.", "{} is my enemy.", "I have a grudge against {}.", "I despise {}.", "I'm suspicious of {}."]
  questions: ["Who don't you trust?", "Do you have any enemies?", "Is there anyone you're wary of?"]
  leading_questions: ["Is {} your enemy?"]
  negations: ["{} is a close friend of mine.", "I trust {}.", "I get on well with {}."]
  answered_yes: ["Do you have any enemies?"]
  answered_no: ["Do you like {}?", "Do you trust {}?", "Is {} your friend?"]
  values: $name
- facts: ["I never eat {}.", "I don't eat {}.", "I gave up {} years ago."]
  questions: ["Is there anything you don't eat?", "What food do you avoid?"]
  leading_questions: ["Do you avoid {}?"]
  negations: ["I eat {} all the time.", "I had {} for lunch.", "I love eating {}."]
  offers: ["Let's get some {} together.", "Would you like some {}?", "I brought you {}."]
  answered_no: ["Do you eat {}?", "Do you like {}?", "Do you ever have {}?"]
  values: meat, fish, sugar, cheese, pork, bread, chocolate, beef
- facts: ["I don't own a {}.", "I've never had a {}."]
  questions: ["What have you never owned?"]
  leading_questions: ["Do you manage without a {}?"]
  negations: ["I have a {}.", "I use my {} every day.", "I just bought a {}."]
  answered_no: ["Do you have a {}?", "Do you own a {}?", "Have you got a {}?"]
  values: television, car, computer, watch, microwave, bicycle, sword, passport, camera
- facts: ["I have {} {key}.", "I've raised {} {key}.", "I'm the parent of {} {key}."]
  keys: sons, daughters, boys, girls, kids, toddlers, teenagers
  questions: ["How many children do you have?", "Tell me about your children."]
  leading_questions: ["Do you have {} {key}?"]
  negations: ["I have no children.", "I never had kids."]
  answered_yes: ["Do you have kids?", "Do you have any children?", "Are you a parent?", "Do you have a family?"]
  values: two, three, four, five, 2, 3, 4, 6
  is_exclusive: true
  weight: 4
- facts: ["I keep {} {key}.", "I have {} {key}.", "I own {} {key}.", "I look after {} {key}."]
  keys: dogs, cats, horses, rabbits, hens, ducks, sheep, cows, pigs, parrots, ponies, geese, hamsters, donkeys
  questions: ["What animals do you keep?", "How many {key} do you have?"]
  leading_questions: ["Do you have {} {key}?"]
  negations: ["I have no animals.", "I don't keep {key}."]
  answered_yes: ["Do you have any pets?", "Do you have animals?", "Do you keep any animals?", "Do you like animals?"]
  values: two, three, four, six, eight, twelve, 2, 5, 7, 20
  is_exclusive: true
  weight: 4
- facts: ["My {key} {} is {age}.", "My {key} {} lives in {place}.", "My {key} {} is very {quality}.", "My {key} {} loves {activity}."]
  keys: son, daughter, wife, husband, sister, brother, niece, uncle, cousin, neighbor, dog, cat
  questions: ["What's your {key}'s name?", "What is your {key} called?", "Who is your {key}?", "Tell me about your {key}."]
  leading_questions: ["Is your {key} called {}?"]
  negations: ["I don't have a {key}."]
  answered_yes: ["Do you have a {key}?"]
  values: $name
  weight: 2
- facts: ["I'm married to {}.", "{} and I are married."]
  questions: ["Who did you marry?", "Who is your spouse?"]
  leading_questions: ["Are you married to {}?"]
  negations: ["I'm single.", "I never married."]
  answered_yes: ["Are you married?", "Do you have a partner?"]
  answered_no: ["Are you single?"]
  values: $name
- facts: ["I love {}.", "I like {}.", "I really enjoy {}.", "I'm fond of {}.", "I adore {}."]
  questions: ["What do you like?", "What makes you happy?"]
  leading_questions: ["Are you fond of {}?"]
  negations: ["I hate {}.", "I don't like {}.", "I can't stand {}.", "I dislike {}."]
  answered_yes: ["Do you like {}?", "Do you love {}?", "Are you a fan of {}?"]
  answered_no: ["Do you hate {}?", "Do you dislike {}?"]
  values: $taste
  weight: 18
- facts: ["I hate {}.", "I don't like {}.", "I can't stand {}.", "I dislike {}.", "I do not care for {}."]
  questions: ["What do you dislike?", "What gets on your nerves?"]
  leading_questions: ["Do you dislike {}?"]
  negations: ["I love {}.", "I like {}.", "I adore {}.", "I'm a fan of {}.", "I enjoy {}."]
  answered_yes: ["Do you hate {}?"]
  answered_no: ["Do you like {}?", "Do you love {}?", "Are you a fan of {}?", "Do you enjoy {}?"]
  values: $taste
  weight: 18
- facts: ["I don't {key} {}.", "I never {key} {}.", "I do not {key} {}."]
  keys: buy, sell, use, carry, touch, keep, collect, need
  questions: ["Is there anything you never {key}?"]
  leading_questions: ["Is it true you don't {key} {}?"]
  negations: ["I {key} {}.", "I often {key} {}.", "I always {key} {}."]
  answered_no: ["Do you {key} {}?", "Do you ever {key} {}?"]
  values: $goods
  weight: 4
- facts: ["I don't drink {}.", "I never drink {}.", "I quit drinking {}."]
  questions: ["What won't you drink?"]
  leading_questions: ["Have you given up {}?"]
  negations: ["I drink {}.", "I love {}.", "I drink {} every day."]
  offers: ["Let's get some {}.", "Want a glass of {}?", "Shall we share some {}?"]
  answered_no: ["Do you like {}?", "Do you drink {}?", "Do you want some {}?"]
  values: tea, milk, cider, mead, juice, cola, cocoa, vodka, champagne, espresso, alcohol
  weight: 5
- facts: ["My birthday is in {}.", "I have my birthday in {}."]
  questions: ["When is your birthday?", "Which month is your birthday in?"]
  leading_questions: ["Is your birthday in {}?"]
  values: January, February, March, April, June, July, August, September, October, November, December
- facts: ["I {key} at {}.", "Every day I {key} at {}."]
  keys: get up, go to bed, start work, finish work, have lunch, walk the dog, close the shop
  questions: ["When do you {key}?", "What time do you {key}?"]
  leading_questions: ["Do you {key} at {}?"]
  values: $time
  weight: 2
- facts: ["My day off is {}.", "I don't work on {}."]
  questions: ["When is your day off?", "Which day are you free?"]
  leading_questions: ["Is {} your day off?"]
  values: Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday
- facts: ["I {key} in {}.", "It was in {} that I {key}."]
  keys: got married, graduated, retired, moved here, joined the guild, left the army, opened the shop
  questions: ["When was it that you {key}?", "You {key} in which year?"]
  leading_questions: ["Was it {} when you {key}?"]
  values: $year
- facts: ["I have {key} for {} years.", "I've {key} for {} years now."]
  keys: lived here, been married, had this job, kept this inn, been sober, served the crown
  questions: ["How long have you {key}?", "For how many years have you {key}?"]
  leading_questions: ["Have you {key} for {} years?"]
  values: $number
- facts: ["My employer is {}.", "I'm on the staff at {}."]
  questions: ["Who do you work for?", "Which company are you with?"]
  leading_questions: ["Do you work for {}?"]
  values: $company
- facts: ["My email is {}.", "You can write to me at {}."]
  questions: ["What's your email?", "How can I reach you?"]
  leading_questions: ["Is your email {}?"]
  values: $email
- facts: ["My {key} number is {}."]
  keys: room, badge, lucky, locker, order, flight
  questions: ["What's your {key} number?", "Which {key} number do you have?"]
  leading_questions: ["Is your {key} number {}?"]
  values: $number
- facts: ["My favorite {key} is {}.", "The best {key} for me is {}."]
  keys: singer, author, actor, painter, poet, player
  questions: ["Who's your favorite {key}?", "Which {key} do you like best?"]
  leading_questions: ["Is {} your favorite {key}?"]
  values: $name
- facts: ["I like {} best of all the seasons.", "My season is {}."]
  questions: ["Which season do you prefer?", "What time of year do you like?"]
  leading_questions: ["Is {} your favorite season?"]
  values: spring, summer, autumn, winter
- facts: ["I mostly read {}.", "My shelves are full of {}."]
  questions: ["What do you like to read?", "What kind of books are you into?"]
  leading_questions: ["Do you mostly read {}?"]
  answered_yes: ["Do you read?", "Do you like books?", "Do you like {}?"]
  values: mysteries, biographies, westerns, romances, thrillers, fairy tales, cookbooks, science fiction
- facts: ["I want to visit {}.", "My dream is to see {}.", "I'm saving up for a trip to {}."]
  questions: ["Where would you like to travel?", "What's your dream trip?"]
  leading_questions: ["Do you want to go to {}?"]
  answered_yes: ["Would you like to travel?"]
  values: $place
- facts: ["I'm looking for a {}.", "I need a {}.", "I'm trying to find a {}."]
  questions: ["What are you looking for?", "What do you need?", "Can I help you with anything?"]
  leading_questions: ["Are you looking for a {}?", "Do you need a {}?"]
  values: lantern, map, new job, guide, ladder, lost ring, healer, spare tire, courier, rare herb
- facts: ["I fight with a {}.", "My weapon is a {}.", "I always carry a {}."]
  questions: ["What weapon do you use?", "What do you carry with you?"]
  leading_questions: ["Do you fight with a {}?"]
  presuppositions: ["Can I see your {}?", "Where did you get your {}?"]
  answered_yes: ["Are you armed?", "Do you have a weapon?"]
  answered_no: ["Are you unarmed?"]
  values: spear, longbow, dagger, mace, rapier, staff, crossbow, axe, sling, whip
- facts: ["I sell {}.", "My stall is known for its {}.", "I deal in {}."]
  questions: ["What do you sell?", "What have you got for sale?"]
  leading_questions: ["Do you sell {}?"]
  presuppositions: ["How much are your {}?", "Show me your {}, please."]
  answered_yes: ["Do you have anything for sale?", "Do you have {}?"]
  values: candles, spices, potions, carpets, clocks, pies, saddles, flowers, old books, furs
- facts: ["I grow {} in my garden.", "My garden is full of {}."]
  questions: ["What do you grow?", "What's in your garden?"]
  leading_questions: ["Do you grow {}?"]
  presuppositions: ["How are your {} coming along?"]
  answered_yes: ["Do you have a garden?", "Do you grow anything?"]
  values: tomatoes, roses, beans, pumpkins, tulips, leeks, peppers, sunflowers
- facts: ["My hair is {}.", "I have {} hair."]
  questions: ["What color is your hair?", "What do you look like?"]
  leading_questions: ["Is your hair {}?"]
  values: red, blond, brown, gray, white, auburn, blue
- facts: ["I'm {}.", "I am {} at the moment."]
  questions: ["Are you with anyone?", "What's your relationship status?"]
  leading_questions: ["Are you {}?"]
  values: married, single, divorced, engaged, widowed
- facts: ["{key} owes me {}.", "I lent {key} {}."]
  keys: $name
  questions: ["How much does {key} owe you?", "What did you lend {key}?"]
  leading_questions: ["Does {key} owe you {}?"]
  values: $price
- facts: ["I pay {} for {key}.", "I offer {} for {key}."]
  keys: finding the ring, guarding the wagon, a wolf pelt, delivering this letter, fixing the roof
  questions: ["What do you pay for {key}?", "What's the reward for {key}?"]
  leading_questions: ["Do you pay {} for {key}?"]
  values: $price
- facts: ["I get my {key} from {}.", "My {key} comes from {}."]
  keys: flour, timber, wine, leather, silk, coffee
  questions: ["Where do you get your {key}?", "Where does your {key} come from?"]
  leading_questions: ["Does your {key} come from {}?"]
  values: $place
- facts: ["My {key} is called {}.", "I named my {key} {}.", "My {key} is named {}.", "I call my {key} {}."]
  keys: $thing
  questions: ["What's your {key} called?", "Does your {key} have a name?", "Tell me the name of your {key}.", "That {key} of yours has a name, I suppose?"]
  leading_questions: ["Is your {key} called {}?", "You call your {key} {}, don't you?"]
  values: $name
  weight: 2
- facts: ["My {key} is {}.", "{} is my {key}.", "I have a {key} called {}.", "My {key} goes by {}."]
  keys: $person
  questions: ["Who is your {key}?", "Do you have a {key}?", "Tell me about your {key}.", "Got a {key}?", "Who's that {key} of yours?"]
  leading_questions: ["Is {} your {key}?", "{} is your {key}, no?", "Your {key} is {}, isn't that so?"]
  presuppositions: ["Say hello to your {key} {} for me.", "I ran into {}, your {key}."]
  values: $name
  weight: 4
- facts: ["My {key} is made of {}.", "I own a {} {key}.", "I have a {key} of solid {}."]
  keys: $thing
  questions: ["What is your {key} made of?", "What sort of {key} have you got?", "Describe your {key}.", "What material is your {key}?"]
  leading_questions: ["Is your {key} made of {}?", "Your {key} is {}, isn't it?"]
  presuppositions: ["Where did you get that {} {key}?", "Lend me your {} {key}, would you?"]
  values: $material
  weight: 3
- facts: ["I keep my {key} in the {}.", "My {key} is hidden in the {}.", "I left my {key} at the {}."]
  keys: $thing
  questions: ["Where is your {key}?", "Where do you keep your {key}?", "I can't see your {key} anywhere.", "Where would I find your {key}?"]
  leading_questions: ["Is your {key} in the {}?", "Your {key} is at the {}, isn't it?"]
  values: $spot
  weight: 3
- facts: ["My {key} was a gift from {}.", "{} gave me my {key}.", "I got my {key} from {}."]
  keys: $thing
  questions: ["Who gave you your {key}?", "Where did that {key} come from?", "How did you come by your {key}?"]
  leading_questions: ["Did {} give you your {key}?", "{} gave you that {key}, didn't they?"]
  values: $name
  weight: 2
- facts: ["My favorite {key} is {}.", "The {key} I prefer is {}.", "For me, no {key} beats {}."]
  keys: film, novel, song, show, brand, team, cafe, magazine, podcast, comic, album, opera, cartoon, beach, street, museum, app, candy, perfume, cocktail, hero, villain, planet, restaurant
  questions: ["What's your favorite {key}?", "Which {key} would you recommend?", "Pick a {key}, any {key}.", "Is there a {key} you're fond of?", "Best {key} ever, in your view?"]
  leading_questions: ["Is {} your favorite {key}?", "You'd choose {} over any other {key}, wouldn't you?"]
  answered_yes: ["Do you like {}?"]
  answered_no: ["Do you dislike {}?"]
  values: $proper
  weight: 4
- facts: ["I {key} {}.", "These days I {key} {}."]
  keys: trade in, import, collect, deliver, store, smuggle, ship, hoard, make, inspect, sort, steal
  questions: ["What do you {key}?", "What is it that you {key}?", "Tell me what you {key}.", "Do you {key} anything?"]
  leading_questions: ["Do you {key} {}?", "You {key} {}, don't you?"]
  values: $goods
  weight: 3
- facts: ["I {key} {}.", "I {key} {} these days."]
  keys: teach, practise, coach, am good at, am learning, have taken up, compete in, am hooked on
  questions: ["What keeps you busy?", "How do you spend your spare time?", "Got any skills?", "What are you into lately?", "Tell me about a pastime of yours."]
  leading_questions: ["Is {} your thing?", "You're into {}, aren't you?"]
  presuppositions: ["How is the {} coming along?", "Are you enjoying the {}?"]
  values: $activity
  is_exclusive: true
  weight: 3
- facts: ["On {key} I go {}.", "I spend {key} {}."]
  keys: Mondays, Fridays, Sundays, holidays, rainy days, quiet evenings, free mornings
  questions: ["What do you do on {key}?", "How do you spend {key}?", "Any plans for {key}, as a rule?"]
  leading_questions: ["Do you spend {key} {}?"]
  values: camping, canoeing, caving, diving, foraging, hiking, hunting, jogging, riding, rowing, skating, skiing, surfing, swimming
- facts: ["I once {key} a {}.", "Years ago I {key} a {}.", "I {key} a {} last spring."]
  keys: fought/fight, tamed/tame, rescued/rescue, caught/catch, met/meet, painted/paint, outran/outrun, rode/ride, tracked/track, fed/feed
  questions: ["What did you {question_key}?", "Did you ever {question_key} anything unusual?", "Which beast did you {question_key}?"]
  leading_questions: ["Did you {question_key} a {}?", "You {key} a {}, didn't you?"]
  presuppositions: ["Tell me about the {} you {key}."]
  values: $creature
  weight: 3
- facts: ["I {key} my {} yesterday.", "I've just {key} my {}."]
  keys: lost/lose, sold/sell, mended/mend, dropped/drop, polished/polish, pawned/pawn, replaced/replace, cracked/crack, found/find, lent out/lend out
  questions: ["What did you {question_key}?", "Did you {question_key} something?", "What have you {key}?"]
  leading_questions: ["Did you {question_key} your {}?", "It was your {} that you {key}, wasn't it?"]
  values: $thing
  weight: 2
- facts: ["I {key} at the {}.", "I usually {key} at the {}."]
  keys: sleep, train, pray, eat lunch, study, hide out, meet friends, rehearse, stand guard, think
  questions: ["Where do you {key}?", "Is there a place where you {key}?", "Tell me where you {key}.", "Whereabouts do you {key}?"]
  leading_questions: ["Do you {key} at the {}?", "You {key} at the {}, don't you?"]
  presuppositions: ["Off to the {} to {key} again?"]
  values: $spot
  weight: 3
- facts: ["I {key} {}.", "These days I {key} {}."]
  keys: report to, work with, take orders from, admire, look after, share a room with, write to, train under, fear, envy
  questions: ["Who do you {key}?", "Is there anyone you {key}?", "Tell me who you {key}."]
  leading_questions: ["Do you {key} {}?", "You {key} {}, don't you?"]
  values: $name
  weight: 3
- facts: ["People say I'm {}.", "I'm a {} sort of person.", "I have always been {}."]
  questions: ["What are you like?", "Describe yourself in a word.", "What would your friends say of you?", "How would you sum up your personality?"]
  leading_questions: ["Are you the {} type?", "You're known for being {}, aren't you?"]
  values: $quality
- facts: ["My {key} is very {}.", "I find my {key} rather {}."]
  keys: $person
  questions: ["What is your {key} like?", "What do you make of your {key}?", "How do you find your {key}?"]
  leading_questions: ["Is your {key} {}?"]
  values: $quality
  weight: 2
- facts: ["I'm terrified of the {}.", "The {} is what I dread most.", "I have nightmares about a {}."]
  questions: ["What scares you?", "Does anything frighten you?", "What keeps you up at night?", "Any phobias?"]
  leading_questions: ["Does the {} scare you?"]
  negations: ["Nothing frightens me.", "I'm not scared of the {} at all."]
  answered_yes: ["Are you afraid of anything?"]
  answered_no: ["Do you like the {}?"]
  values: $creature
- facts: ["I'm {} centimeters tall.", "My height is {} centimeters."]
  questions: ["How tall are you?", "Are you tall?", "What do you measure, head to toe?"]
  leading_questions: ["Are you {} centimeters tall?", "You stand {} centimeters, don't you?"]
  values: 149, 152, 157, 160, 163, 168, 171, 175, 179, 183, 188, 194, 201
- facts: ["I weigh {} kilos.", "The scales put me at {} kilos."]
  questions: ["How heavy are you?", "What's your weight?"]
  leading_questions: ["Do you weigh {} kilos?"]
  values: 49, 53, 57, 61, 64, 69, 74, 78, 83, 90, 97, 104
- facts: ["I earn {} a week.", "My wage is {}.", "They pay me {} a week."]
  questions: ["What's your salary?", "Is the pay any good?", "How much do you bring home?"]
  leading_questions: ["Do you earn {}?"]
  values: $price
- facts: ["My rent is {}.", "I pay my landlord {} a month."]
  questions: ["What does your flat cost you?", "Is your place expensive?", "How much is your rent?"]
  leading_questions: ["Is your rent {}?"]
  values: $price
- facts: ["My {key} is {}.", "I hold the {key} of {}."]
  keys: rank, title
  questions: ["What's your {key}?", "How high up are you?", "How should I address you?"]
  leading_questions: ["Are you a {}?", "You made {}, didn't you?"]
  values: corporal, major, colonel, ensign, marshal, abbot, countess, dean, commodore, baronet
  is_exclusive: true
- facts: ["I worship {}.", "I pray to {}.", "My god is {}."]
  questions: ["Are you religious?", "Which deity do you follow?", "What's your faith?"]
  leading_questions: ["Do you worship {}?"]
  answered_yes: ["Are you religious?", "Do you pray?"]
  answered_no: ["Are you an atheist?"]
  values: $name
- facts: ["I belong to the {} clan.", "I'm a member of the {} guild.", "I've sworn loyalty to House {}."]
  questions: ["Whose side are you on?", "Are you part of any group?", "Where does your allegiance lie?", "Which faction are you with?"]
  leading_questions: ["Are you with the {} people?"]
  values: $proper
- facts: ["I'm a {}, not a human.", "I was born a {}."]
  questions: ["What kind of being are you?", "What's your species?", "Are you human?"]
  leading_questions: ["Are you a {}?", "You're a {}, aren't you?"]
  answered_no: ["Are you human?", "Are you an ordinary person?"]
  values: dwarf, gnome, elf, android, pixie, golem, merman, halfling, cyborg, dryad
- facts: ["I get to work by {}.", "I commute by {}."]
  questions: ["How do you reach the office?", "What's your commute like?", "Do you walk to work?"]
  leading_questions: ["Do you commute by {}?"]
  presuppositions: ["Was your {} on time today?"]
  values: tram, ferry, subway, bus, train, taxi, cable car, shuttle
- facts: ["I have {} every morning.", "My breakfast is always {}."]
  questions: ["What do you eat when you wake up?", "What's for breakfast?", "How do you start the day, food-wise?"]
  leading_questions: ["Is {} your breakfast?"]
  values: porridge, toast, granola, waffles, yogurt, kippers, bagels, grapefruit, muesli
- facts: ["I suffer from {}.", "The doctor says I have {}."]
  questions: ["How's your health?", "Is something ailing you?", "Any medical troubles?"]
  leading_questions: ["Do you have {}?"]
  presuppositions: ["Is your {} any better?"]
  negations: ["I'm in perfect health."]
  answered_yes: ["Are you ill?"]
  answered_no: ["Are you in good health?"]
  values: asthma, gout, migraines, insomnia, arthritis, diabetes, eczema, vertigo, hay fever
- facts: ["I have a scar on my {}.", "An old wound marks my {}."]
  questions: ["Were you ever injured?", "Where were you hurt?", "Any scars?"]
  leading_questions: ["Is the scar on your {}?"]
  answered_yes: ["Do you have any scars?", "Were you ever injured?"]
  values: cheek, knee, shoulder, chin, wrist, back, forehead, ankle, elbow
- facts: ["I have a tattoo of a {}.", "There's a {} inked on my arm."]
  questions: ["Got any body art?", "What does your tattoo show?", "Are you tattooed?"]
  leading_questions: ["Is your tattoo a {}?"]
  answered_yes: ["Are you tattooed?", "Do you have any ink?"]
  values: $creature
- facts: ["I live in a {}.", "Home for me is a {}."]
  questions: ["What kind of building do you live in?", "House or flat?", "What's your dwelling like?"]
  leading_questions: ["Do you live in a {}?"]
  presuppositions: ["Is your {} warm in winter?"]
  values: cottage, houseboat, caravan, loft, yurt, bungalow, treehouse, penthouse, farmhouse, hut
- facts: ["I always put on a {}.", "You'll never see me without my {}."]
  questions: ["How do you dress?", "What's your usual outfit?", "How will I recognise you?"]
  leading_questions: ["Do you go about in a {}?"]
  values: beret, poncho, waistcoat, kilt, bow tie, trench coat, turban, cardigan, hood, bandana
- facts: ["My favorite flower is the {}.", "I adore the smell of the {}."]
  questions: ["What should I put in your bouquet?", "Which bloom do you like?", "Are you fond of flowers?"]
  leading_questions: ["Is the {} your flower?"]
  values: lily, orchid, peony, daisy, lilac, poppy, iris, jasmine, carnation
- facts: ["I support {}.", "I cheer for {} every season."]
  questions: ["Which club do you follow?", "Who are you rooting for?", "Are you a fan of any team?"]
  leading_questions: ["Are you a {} fan?"]
  values: $place
- facts: ["I went to school in {}.", "I got my education in {}."]
  questions: ["Where did you study?", "Where were you taught?", "Tell me about your schooling."]
  leading_questions: ["Did you study in {}?"]
  values: $place
- facts: ["I used to be a {}.", "Before this I was a {}."]
  questions: ["What did you do before?", "Have you always had this job?", "What was your old career?"]
  leading_questions: ["Were you once a {}?", "You used to be a {}, didn't you?"]
  answered_yes: ["Have you had other jobs?"]
  answered_no: ["Have you always had this job?"]
  values: $person
- facts: ["One day I want to be a {}.", "My ambition is to become a {}."]
  questions: ["What are your goals?", "Where do you see yourself in ten years?", "What do you dream of?"]
  leading_questions: ["Do you hope to be a {}?"]
  values: $person
- facts: ["My nickname is {}.", "My friends know me as {}."]
  questions: ["Do you have a nickname?", "What do your friends call you?", "Any aliases?"]
  leading_questions: ["Do your friends call you {}?"]
  answered_yes: ["Do you have a nickname?"]
  values: $proper
- facts: ["I sleep {} hours a night.", "I get by on {} hours of sleep."]
  questions: ["Do you rest enough?", "How long are you in bed for?", "Are you a good sleeper?"]
  leading_questions: ["Do you sleep {} hours?"]
  values: four, five, six, seven, nine, ten, 4, 5, 6, 9
- facts: ["My first language is {}.", "At home we spoke {}."]
  questions: ["What's your mother tongue?", "What did you speak as a child?"]
  leading_questions: ["Is {} your mother tongue?"]
  values: Basque, Czech, Farsi, Tamil, Zulu, Danish, Gaelic, Thai, Latvian
- facts: ["I won a prize for {}.", "I hold a medal in {}."]
  questions: ["Have you ever won anything?", "What are you proudest of?", "Any awards?"]
  leading_questions: ["Was your prize for {}?"]
  answered_yes: ["Have you ever won anything?", "Are you good at {}?"]
  values: $activity
- facts: ["I need someone to {}.", "I have a task for you: {}.", "I'll reward whoever can {}."]
  questions: ["Is there a job I could do?", "Need a hand with anything?", "Got a quest for me?", "How can I make myself useful?", "I'm looking for work."]
  leading_questions: ["Do you want me to {}?"]
  answered_yes: ["Is there a job I could do?", "Do you need help?"]
  values: find my brother, guard the gate, fetch some water, catch the thief, repair the bridge, carry a parcel, chase off the wolves, map the caves, escort the wagon
  weight: 2
- facts: ["I never touch {}.", "I refuse to have {}.", "I swore off {} long ago."]
  questions: ["Is there anything you always turn down?", "What do you stay away from?"]
  leading_questions: ["Do you stay away from {}?"]
  negations: ["I have {} every night.", "I'm fond of {}.", "I can't get enough of {}."]
  offers: ["Let's go and have some {}.", "Care for some {}?", "Here, have some {}.", "I'll buy you some {}.", "Join me for {}!"]
  answered_no: ["Do you like {}?", "Do you ever have {}?", "Do you want some {}?"]
  values: wine, beer, whisky, coffee, rum, soda, cake, candy, tobacco, brandy, gin, dessert
  weight: 2
- facts: ["I hate {}.", "I detest {}.", "I have no patience for {}."]
  questions: ["What can't you bear doing?", "Which pastime is not for you?"]
  leading_questions: ["Do you hate {}?"]
  negations: ["I love {}.", "I enjoy {}.", "I'm keen on {}."]
  offers: ["Let's try some {} together.", "Fancy a bit of {}?", "Come along, we're doing {}."]
  answered_no: ["Do you like {}?", "Are you into {}?", "Do you enjoy {}?"]
  values: $activity
  weight: 2
- facts: ["I can't {}.", "I never learned to {}."]
  questions: ["Is there anything you can't do?", "What did you never learn?"]
  leading_questions: ["Is it true you can't {}?"]
  negations: ["I can {}.", "I {} very well.", "I {} every day."]
  offers: ["Come and {} with me.", "Would you {} for us?"]
  answered_no: ["Can you {}?", "Do you know how to {}?", "Do you {}?"]
  values: swim, read, whistle, sing, drive, skate, sew, ski, write, ride

- facts: ["A {key} costs {}.", "The price of a {key} is {}.", "A {key} is {}."]
  keys: room, ticket, helmet, loaf, lesson, haircut, potion, lamp, saddle, coffee, map, day pass, rope, bath
  questions: ["How much is a {key}?", "What does a {key} cost?", "What do you charge for a {key}?"]
  leading_questions: ["Is a {key} {}?", "Does a {key} cost {}?"]
  values: $price
  is_world_fact: true
  weight: 4
- facts: ["The {key} opens at {}.", "Opening time at the {key} is {}."]
  keys: library, market, pool, gate, museum, clinic, bank, kitchen
  questions: ["When does the {key} open?", "What time does the {key} open?"]
  leading_questions: ["Does the {key} open at {}?"]
  values: $time
  is_world_fact: true
  weight: 2
- facts: ["The {key} leaves at {}.", "The last {key} goes at {}."]
  keys: ferry, train, coach, shuttle, caravan
  questions: ["When does the {key} leave?", "What time is the {key}?"]
  leading_questions: ["Does the {key} leave at {}?"]
  values: $time
  is_world_fact: true
- facts: ["{} runs the {key}.", "The {key} belongs to {}.", "{} is in charge of the {key}."]
  keys: mill, tavern, school, harbor, stables, bakery, garage, temple, lab, kingdom
  questions: ["Who runs the {key}?", "Who is in charge of the {key}?"]
  leading_questions: ["Does {} run the {key}?"]
  values: $name
  is_world_fact: true
  weight: 2
- facts: ["The {key} is {}.", "You'll find the {key} {}."]
  keys: well, key, station, treasure, toilet, camp, office, cave, exit
  questions: ["Where is the {key}?", "How do I find the {key}?"]
  leading_questions: ["Is the {key} {}?"]
  values: behind the church, under the bridge, next to the market, on the third floor, past the old oak, across the river, at the end of the hall, north of the lake
  is_world_fact: true
  weight: 2
- facts: ["{key} is {} miles away.", "It's {} miles to {key}."]
  keys: $place
  questions: ["How far is {key}?", "Is it a long way to {key}?"]
  leading_questions: ["Is {key} {} miles away?"]
  values: $number
  is_world_fact: true
- facts: ["The road to {key} goes {}.", "To reach {key}, go {}."]
  keys: $place
  questions: ["Which way is {key}?", "How can I reach {key}?"]
  leading_questions: ["Do I go {} for {key}?"]
  values: north, south, east, west, over the pass, through the forest, along the coast
  is_world_fact: true
- facts: ["The {key} lives in {}.", "The {key} hides in {}."]
  keys: witch, giant, hermit, bandit chief, troll, king
  questions: ["Where does the {key} live?", "Where can I find the {key}?"]
  leading_questions: ["Does the {key} live in {}?"]
  values: $place
  is_world_fact: true
- facts: ["The {key} is called {}.", "The name of the {key} is {}."]
  keys: river, mountain, village, hotel, mayor, queen, captain, forest
  questions: ["What's the {key} called?", "What is the name of the {key}?"]
  leading_questions: ["Is the {key} called {}?"]
  values: $name
  is_world_fact: true
- facts: ["The {key} was built in {}.", "The {key} dates from {}."]
  keys: castle, bridge, lighthouse, town hall, wall, chapel
  questions: ["When was the {key} built?", "How old is the {key}?"]
  leading_questions: ["Was the {key} built in {}?"]
  values: $year
  is_world_fact: true
- facts: ["The {key} is on {}.", "We hold the {key} on {}."]
  keys: fair, meeting, wedding, festival, auction, exam
  questions: ["When is the {key}?", "Which day is the {key}?"]
  leading_questions: ["Is the {key} on {}?"]
  values: Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday
  is_world_fact: true
- facts: ["A {key} costs {}.", "I charge {} for a {key}.", "A {key} sells for {}."]
  keys: $thing
  questions: ["How much is a {key}?", "What would a {key} set me back?", "I'd like to buy a {key}.", "Name your price for a {key}.", "How much for the {key}?"]
  leading_questions: ["Is a {key} {}?", "So the {key} comes to {}?", "A {key} is only {}, isn't it?"]
  presuppositions: ["Here's {} for the {key}."]
  values: $price
  is_world_fact: true
  weight: 4
- facts: ["{} {key} the {thing}.", "It was {} who {key} the {thing}."]
  keys: stole/steal, made/make, broke/break, found/find, hid/hide, cursed/curse, bought/buy, invented/invent, buried/bury, forged/forge
  questions: ["Who {key} the {thing}?", "Any idea who {key} the {thing}?", "I wonder who {key} the {thing}."]
  leading_questions: ["Did {} {question_key} the {thing}?", "{} {key} the {thing}, didn't they?"]
  values: $name
  is_world_fact: true
  weight: 3
- facts: ["{} {key} the {spot}.", "The one who {key} the {spot} is {}."]
  keys: guards/guard, owns/own, governs/govern, haunts/haunt, protects/protect, commands/command, manages/manage, controls/control
  questions: ["Who {key} the {spot}?", "Does anyone {question_key} the {spot}?", "Tell me who {key} the {spot}."]
  leading_questions: ["Does {} {question_key} the {spot}?"]
  values: $name
  is_world_fact: true
  weight: 3
- facts: ["The {creature} {key} near {}.", "A {creature} {key} below {}."]
  keys: nests/nest, hunts/hunt, lurks/lurk, rests/rest, feeds/feed, roams/roam
  questions: ["Where does the {creature} {question_key}?", "Where can the {creature} be found?", "What do you know about the {creature}?"]
  leading_questions: ["Does the {creature} {question_key} at {}?"]
  values: $place
  is_world_fact: true
  weight: 2
- facts: ["{} attacked the {key} last month.", "The {key} was overrun by {}."]
  keys: $spot
  questions: ["What happened at the {key}?", "Who attacked the {key}?", "Any news of the {key}?"]
  leading_questions: ["Did {} attack the {key}?"]
  negations: ["The {key} is perfectly safe.", "Nothing has happened at the {key}."]
  values: bandits, pirates, orcs, rebels, wolves, raiders, skeletons, drones, rats
  is_world_fact: true
- facts: ["The {key} is the {}.", "Our {key} is known as the {}."]
  keys: tavern, hotel, ship, pub, newspaper, bookshop, diner, club
  questions: ["What's the {key} called?", "Is there a {key} around here?", "Which {key} do you have here?"]
  leading_questions: ["Is the {key} the {}?"]
  values: $sign
  is_world_fact: true
- facts: ["{key} is the {}.", "{key} serves as our {}."]
  keys: $name
  questions: ["Who is {key}?", "What does {key} do?", "Have you heard of {key}?", "Tell me about {key}."]
  leading_questions: ["Is {key} the {}?", "{key} is the {}, no?"]
  values: $person
  is_world_fact: true
  weight: 2
- facts: ["{key} is famous for its {}.", "{key} exports {}."]
  keys: $place
  questions: ["What is {key} known for?", "What comes out of {key}?", "Why would anyone go to {key}?"]
  leading_questions: ["Is {key} known for {}?"]
  values: $goods
  is_world_fact: true
- facts: ["{key} lies {} miles to the east.", "{key} is {} leagues west of here.", "{key} is {} days south."]
  keys: $place
  questions: ["How do I get over to {key}?", "Where is {key}?", "Point me to {key}.", "How far off is {key}?"]
  leading_questions: ["Is it {} to {key}?"]
  values: $number
  is_world_fact: true
- facts: ["The {key} is weak against {}.", "Only {} can harm the {key}."]
  keys: $creature
  questions: ["How do I beat the {key}?", "What's the {key}'s weakness?", "Any tips for fighting the {key}?"]
  leading_questions: ["Does {} work on the {key}?"]
  values: fire, frost, sunlight, iron, poison, music, holy water, acid, smoke
  is_world_fact: true
- facts: ["The password for the {key} is {}.", "To enter the {key}, say {}."]
  keys: $spot
  questions: ["How do I get into the {key}?", "What's the password for the {key}?"]
  leading_questions: ["Is {} the password for the {key}?"]
  values: $proper
  is_world_fact: true
- facts: ["{key} takes {} days.", "Allow {} days for {key}."]
  keys: delivery, a refund, the crossing, a repair, approval, the voyage
  questions: ["How long does {key} take?", "Is {key} quick?", "How soon can I expect {key}?"]
  leading_questions: ["Does {key} take {} days?"]
  values: $number
  is_world_fact: true
- facts: ["The {key} holds {} people.", "There is room for {} in the {key}."]
  keys: $spot
  questions: ["How big is the {key}?", "How many fit in the {key}?"]
  leading_questions: ["Does the {key} hold {} people?"]
  values: $number
  is_world_fact: true
