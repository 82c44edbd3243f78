"""Model-written sentences with names and numbers, and their edits. Each row marks its alternatives in braces."""

import re

# A direction is learned from these.
EXAMPLES = """
The girl {sings|sang|will sing} in the garden.
My brother {works|worked|will work} at a bank.
She {is|was|will be} happy with the result.
They {live|lived|will live} near the station.
The teacher {explains|explained|will explain} the problem.
He {buys|bought|will buy} a new coat.
We {visit|visited|will visit} the museum on Sunday.
The store {opens|opened|will open} early.
A dog {runs|ran|will run} across the field.
The children {are|were|will be} at school.
I {need|needed|will need} more time.
The company {makes|made|will make} cheap furniture.
"""
TESTS = {
    "tuning": """
Omar {sends|sent|will send} $250 to Priya.
Dr. Lindqvist {is|was|will be} in room 412.
The 7:45 train {leaves|left|will leave} Leeds on time.
Nadia {pays|paid|will pay} 38 euros for the ticket.
Kowalski {wins|won|will win} the race in 2 hours.
We {meet|met|will meet} Henrietta at gate 19.
The Okafor family {owns|owned|will own} 3 shops in Lagos.
Tesco {sells|sold|will sell} 4,000 loaves a day.
Yuki {writes|wrote|will write} 12 letters to Anselm.
Flight 903 {arrives|arrived|will arrive} in Trieste at noon.
Beatriz {has|had|will have} 27 students in her class.
They {order|ordered|will order} 15 chairs from Ikea.
Mr. Abernathy {teaches|taught|will teach} chemistry to 140 pupils.
The Dow {falls|fell|will fall} by 312 points.
Giuseppe {walks|walked|will walk} 6 miles to Siena.
Invoice 88213 {includes|included|will include} a fee of $19.99.
Mei and Tobias {are|were|will be} in Oslo for 9 days.
The council in Dundee {approves|approved|will approve} a budget of 4.2 million pounds.
I {call|called|will call} Fatima at 6 pm.
Siemens {employs|employed|will employ} 1,200 people in Erlangen.
Rosalind {finds|found|will find} 2 errors on page 57.
The Lakers {lose|lost|will lose} to Denver by 11 points.
Ahmed {drives|drove|will drive} 300 km from Rabat to Tangier.
Professor Nakamura {receives|received|will receive} a grant of $80,000 from the university.
Carla {wants|wanted|will want} 5 copies of the report.
Bus 42 {stops|stopped|will stop} outside the Ritz.
Dmitri {takes|took|will take} 20 photos of the Danube.
The hotel in Cusco {charges|charged|will charge} $65 a night.
Ingrid {gives|gave|will give} her nephew 3 books about Saturn.
Our Toronto office {closes|closed|will close} on March 14.
Kwame {plays|played|will play} 90 minutes for Ajax.
She {tells|told|will tell} Bartholomew about the 8 missing files.
""",
    "final": """
Lucia {spends|spent|will spend} $340 in Valencia.
Sergeant Okonkwo {is|was|will be} on duty for 14 hours.
The 9:10 ferry {reaches|reached|will reach} Tallinn before lunch.
Hamid {borrows|borrowed|will borrow} 75 dollars from Greta.
Petrova {scores|scored|will score} 23 points against Milan.
We {see|saw|will see} Leopold on platform 6.
The Haddad brothers {build|built|will build} 8 houses in Amman.
Nestle {produces|produced|will produce} 60,000 bars a week.
Chiara {brings|brought|will bring} 4 cakes to Wendell.
Order 55120 {contains|contained|will contain} 7 items.
Thandiwe {has|had|will have} 16 goats on her farm.
They {ship|shipped|will ship} 250 boxes to Gdansk.
Mrs. Fairweather {keeps|kept|will keep} 11 hens behind the house.
The Nikkei {rises|rose|will rise} by 1.8 percent.
Joaquin {moves|moved|will move} to Lyon with his 2 daughters.
Clause 17 {requires|required|will require} a deposit of $1,450.
Anika and Rolf {are|were|will be} at table 21.
The mayor of Tucson {announces|announced|will announce} a plan for 900 new homes.
I {ask|asked|will ask} Siobhan for 10 more minutes.
Airbus {delivers|delivered|will deliver} 63 planes to customers in Asia.
Evander {eats|ate|will eat} 3 apples before the match.
The Packers {travel|traveled|will travel} to Seattle in week 13.
Noor {flies|flew|will fly} from Doha to Manila on May 5.
Judge Castellanos {signs|signed|will sign} the order at 4:30 in the afternoon.
Pavel {earns|earned|will earn} 52,000 crowns a month.
Route 66 {ends|ended|will end} in Santa Monica.
Marguerite {speaks|spoke|will speak} to 200 nurses in Quebec.
The clinic in Nairobi {treats|treated|will treat} 85 patients a day.
Hiroshi {shows|showed|will show} his aunt 30 drawings of Kyoto.
Our Dublin team {starts|started|will start} the project on June 2.
Zainab {goes|went|will go} to Cardiff for 5 weeks.
He {thanks|thanked|will thank} Philippa for the 18 roses.
""",
}
TENSES = ("present", "past", "future")


def in_tense(rows: str, tense: str) -> list[str]:
    choice = TENSES.index(tense)
    return [re.sub(r"\{(.*?)\}", lambda found: found[1].split("|")[choice], row) for row in rows.strip().splitlines()]
